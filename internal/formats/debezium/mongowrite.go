package debezium

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"

	"streamctl/engine/value"
	"streamctl/internal/extjson"
	"streamctl/internal/jsonvalue"
)

// dialect is a form of Extended JSON. Both are spaced as the MongoDB connector
// spaces them, because the bytes of a key choose its partition.
type dialect uint8

const (
	// strict is the legacy dialect of documents.
	strict dialect = iota
	// relaxed is the dialect of keys. It does not tell a 64-bit integer from a 32-bit one.
	relaxed
)

func (d dialect) append(dst []byte, v value.Value) (_ []byte, err error) {
	switch v.Kind() {
	case value.KindObject, value.KindArray:
		return d.appendContainer(dst, v)
	case value.KindString, value.KindBool, value.KindNull, value.KindInt32:
		return jsonvalue.Append(dst, v)
	case value.KindDouble:
		if f := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return appendWrapped(dst, "$numberDouble", v)
		}
		return jsonvalue.Append(dst, v)
	case value.KindInt64:
		if d == relaxed {
			return jsonvalue.Append(dst, v)
		}
		return appendLong(dst, v.Int()), nil
	case value.KindObjectID:
		return appendWrapped(dst, "$oid", v)
	case value.KindDecimal128:
		digits, _ := jsonvalue.DecimalText(v)
		return appendWrapped(dst, "$numberDecimal", value.String(digits))
	case value.KindDateTime:
		return append(d.appendDate(append(dst, `{"$date": `...), v), '}'), nil
	case value.KindBinary:
		subtype, data := v.Binary()
		layout := [...]string{strict: `{"$binary": "%s","$type": "%02X"}`, relaxed: `{"$binary": {"base64": "%s","subType": "%02X"}}`}[d]
		return fmt.Appendf(dst, layout, base64.StdEncoding.EncodeToString([]byte(data)), subtype), nil
	case value.KindRegex:
		pattern, options, _ := strings.Cut(strings.TrimSuffix(v.Payload(), "\x00"), "\x00")
		if dst, err = jsonvalue.AppendString(append(dst, `{"$regex": `...), pattern); err == nil {
			dst, err = jsonvalue.AppendString(append(dst, `,"$options": `...), options)
		}
		return append(dst, '}'), err
	default:
		canonical, err := extjson.Format(v)
		return append(dst, canonical...), err
	}
}

func (d dialect) appendContainer(dst []byte, v value.Value) (_ []byte, err error) {
	brackets := "[]"
	if v.Kind() == value.KindObject {
		if name := wrapperName(v); name != "" {
			return dst, fmt.Errorf("an object that starts with the field %q would be read as another type; rename the field", name)
		}
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	start := len(dst)
	for name, field := range v.Fields() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if v.Kind() == value.KindObject {
			dst, err = jsonvalue.AppendString(dst, name)
			dst = append(dst, ": "...)
		}
		if err == nil {
			dst, err = d.append(dst, field)
		}
		if err != nil {
			return dst, fmt.Errorf("field %q: %w", name, err)
		}
	}
	return append(dst, brackets[1]), nil
}

func (d dialect) appendDate(dst []byte, v value.Value) []byte {
	if d == strict {
		return strconv.AppendInt(dst, v.Int(), 10)
	}
	if t := v.Time(); v.Int() >= 0 && t.Year() <= 9999 {
		return t.AppendFormat(dst, `"2006-01-02T15:04:05.999Z"`)
	}
	return appendLong(dst, v.Int())
}

func appendLong(dst []byte, n int64) []byte {
	return append(strconv.AppendInt(append(dst, `{"$numberLong": "`...), n, 10), `"}`...)
}

func appendWrapped(dst []byte, wrapper string, content value.Value) ([]byte, error) {
	dst, err := jsonvalue.Append(append(append(append(dst, `{"`...), wrapper...), `": `...), content)
	return append(dst, '}'), err
}
