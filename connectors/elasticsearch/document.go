package elasticsearch

import (
	"fmt"
	"math"
	"strconv"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/jsonvalue"
)

// The first and last millisecond of the years -9999 to 9999. Elasticsearch's
// default date format takes other years only as milliseconds.
const (
	earliestDate = -377705116800000
	latestDate   = 253402300799999
)

// changeCounts counts what a document cannot carry as it is.
type changeCounts struct{ nonFinite, farDates, droppedIDs int32 }

// documentEncoder writes values as the sources of documents. It is not safe for concurrent use.
type documentEncoder struct {
	json    jsonvalue.Writer
	changes changeCounts
}

func newDocumentEncoder() *documentEncoder {
	e := new(documentEncoder)
	e.json.Substitute = e.substitute
	return e
}

// append appends r's value, which is an object, without its _id: the server refuses that name.
func (e *documentEncoder) append(dst []byte, r *engine.Record) (_ []byte, _ changeCounts, err error) {
	e.changes = changeCounts{}
	dst = append(dst, '{')
	start := len(dst)
	for name, field := range r.Value.Fields() {
		if name == "_id" {
			if !keyHolds(r.Key, field) {
				e.changes.droppedIDs++
			}
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if dst, err = e.json.AppendField(dst, name, field); err != nil {
			return dst, e.changes, fmt.Errorf("the value cannot be written as JSON: %w", err)
		}
	}
	return append(dst, '}'), e.changes, nil
}

// keyHolds reports whether v is the key or one of its fields, and so lives on in the document's id.
func keyHolds(key, v value.Value) bool {
	for _, field := range key.Fields() {
		if field == v {
			return true
		}
	}
	return key == v
}

func (e *documentEncoder) substitute(v value.Value) (value.Value, error) {
	switch v.Kind() {
	case value.KindDouble:
		if f := v.Float(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return v, nil
		}
	case value.KindDecimal128:
		if text, finite := jsonvalue.DecimalText(v); finite {
			return value.String(text), nil
		}
	default:
		if millis := v.Time().UnixMilli(); millis < earliestDate || millis > latestDate {
			// A string, because a number would make dynamic mapping type the field as long and refuse every later date.
			e.changes.farDates++
			return value.String(strconv.FormatInt(millis, 10)), nil
		}
		return v, nil
	}
	e.changes.nonFinite++
	return value.Null(), nil
}
