package elasticsearch

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
)

// idField is the name under which the server keeps a document's id. No document may have such a field.
const idField = "_id"

// The first and last millisecond of the years -9999 to 9999. Elasticsearch's
// default date format takes other years only as milliseconds.
const (
	earliestDate = -377705116800000
	latestDate   = 253402300799999
)

func isFarDate(v value.Value) bool {
	millis := v.Time().UnixMilli()
	return millis < earliestDate || millis > latestDate
}

// documentEncoder writes values as the sources of documents. It is not safe for concurrent use.
type documentEncoder struct {
	config *config
	json   jsonvalue.Writer
	// nulled counts the numbers of one document that were written as null.
	nulled int32
}

func newDocumentEncoder(c *config) *documentEncoder {
	e := &documentEncoder{config: c}
	e.json.Substitute = e.substitute
	return e
}

// append appends r's value, which is an object, and tells how many numbers became null.
func (e *documentEncoder) append(dst []byte, r *engine.Record) (_ []byte, nulled int32, err error) {
	e.nulled = 0
	dst = append(dst, '{')
	start := len(dst)
	for name, field := range r.Value.Fields() {
		if name == idField {
			if !e.config.DataStream && keyHolds(r.Key, field) {
				continue
			}
			if name = e.config.RenameID; !r.Value.Get(name).Missing() {
				return dst, 0, fmt.Errorf("the field _id is not the key and must be renamed, but there is a field %q already; set rename_id to another name", name)
			}
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if dst, err = e.json.AppendField(dst, name, field); err != nil {
			return dst, 0, fmt.Errorf("the value cannot be written as JSON: %w", err)
		}
	}
	return append(dst, '}'), e.nulled, nil
}

// keyHolds reports whether v is the key or one of its fields, and so lives on in the document's id.
func keyHolds(key, v value.Value) bool {
	for _, field := range key.Fields() {
		if sameID(field, v) {
			return true
		}
	}
	return hasKey(key) && sameID(key, v)
}

// sameID disregards types, since a key is often read apart from its row, as bytes.
func sameID(a, b value.Value) bool {
	if a == b {
		return true
	}
	textA, _, errA := scalarText(a)
	textB, _, errB := scalarText(b)
	return errA == nil && errB == nil && textA == textB
}

var errNonFinite = errors.New("no numeric or date field of an index takes NaN or an infinity; replace it with map, or set on_non_finite: write_null")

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
		if v.IsInfiniteTime() {
			break
		}
		if isFarDate(v) {
			// A string, because the server would guess long for a number and refuse every later date.
			return value.String(strconv.FormatInt(v.Time().UnixMilli(), 10)), nil
		}
		return v, nil
	}
	if e.config.OnNonFinite != nonFiniteWriteNull {
		return v, errNonFinite
	}
	e.nulled++
	return value.Null(), nil
}
