package synxdb

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"streamctl/engine/value"
	"streamctl/internal/jsonvalue"
	"streamctl/internal/keys"
	"streamctl/internal/words"
)

// class groups the types that values are written for in the same way.
type class uint8

const (
	classOther class = iota
	classText
	classInteger
	classJSON
	classBytes
	classTime
)

// classes is indexed by pg_type.typname.
var classes = map[string]class{
	"text": classText, "varchar": classText,
	"int2": classInteger, "int4": classInteger, "int8": classInteger,
	"json": classJSON, "jsonb": classJSON, "bytea": classBytes,
	"date": classTime, "time": classTime, "timetz": classTime, "timestamp": classTime, "timestamptz": classTime, "interval": classTime,
}

// valueType is what the encoding needs to know of a column's type. For an array, class is that of its items.
type valueType struct {
	class class
	array bool
}

const nullField = `\N`

var (
	errNotUTF8 = errors.New("the text is not UTF-8")
	errNUL     = errors.New("the text holds a NUL character, which the database cannot store")
	errNoUnit  = errors.New("a number does not say in which unit it counts time; send text, or a schema with the message (for a Debezium interval, set interval.handling.mode to string)")
)

// encoder writes values as fields of the TEXT format that COPY and external tables read.
type encoder struct{ text []byte }

// appendField appends v for a column of a type. A missing value is null.
func (e *encoder) appendField(dst []byte, v value.Value, t valueType) (_ []byte, err error) {
	switch kind := v.Kind(); {
	case kind == value.KindString && (t.class != classBytes || t.array):
		return appendEscaped(dst, v.Text())
	case (kind == value.KindInt64 || kind == value.KindInt32) && t.class != classTime && t.class != classBytes:
		return strconv.AppendInt(dst, v.Int(), 10), nil
	case isNull(v):
		return append(dst, nullField...), nil
	case kind == value.KindArray && t.array:
		e.text, err = appendArray(e.text[:0], v, t.class)
	default:
		e.text, err = appendText(e.text[:0], v, t.class)
	}
	if err != nil {
		return dst, err
	}
	return appendEscaped(dst, string(e.text))
}

func isNull(v value.Value) bool {
	return v.Missing() || v.Kind() == value.KindNull || v.Kind() == value.KindUndefined
}

// appendText appends the text that the input function of a type takes.
func appendText(dst []byte, v value.Value, c class) ([]byte, error) {
	switch kind := v.Kind(); {
	case c == classBytes:
		return appendBytes(dst, v)
	case kind == value.KindString:
		return append(dst, v.Text()...), nil
	case c == classJSON:
		return jsonvalue.Append(dst, v)
	case c == classTime:
		return appendTime(dst, v)
	case c == classInteger:
		if n, whole := keys.Integer(v); whole {
			return strconv.AppendInt(dst, n, 10), nil
		}
	}
	return appendUsual(dst, v)
}

// appendUsual appends the value's JSON, without the quotes if that is a string.
func appendUsual(dst []byte, v value.Value) ([]byte, error) {
	start := len(dst)
	dst, err := jsonvalue.Append(dst, v)
	if err != nil || dst[start] != '"' {
		return dst, err
	}
	text := string(dst[start+1 : len(dst)-1])
	if strings.Contains(text, `\`) {
		err = json.Unmarshal(dst[start:], &text)
	}
	return append(dst[:start], text...), err
}

func appendBytes(dst []byte, v value.Value) ([]byte, error) {
	var data string
	switch v.Kind() {
	case value.KindBinary:
		_, data = v.Binary()
	case value.KindObjectID:
		data = v.Payload()
	case value.KindString:
		if strings.HasPrefix(v.Text(), `\x`) {
			return append(dst, v.Text()...), nil
		}
		decoded, err := base64.StdEncoding.Strict().DecodeString(v.Text())
		if err != nil {
			return dst, errors.New(`text for a bytea column must be Base64, or \x and hex digits`)
		}
		data = string(decoded)
	default:
		return dst, errors.New("a bytea column takes binary data or text")
	}
	return hex.AppendEncode(append(dst, `\x`...), []byte(data)), nil
}

func appendTime(dst []byte, v value.Value) ([]byte, error) {
	layout := "-01-02 15:04:05.999999999+00"
	switch v.Kind() {
	case value.KindInt32, value.KindInt64, value.KindNumber, value.KindDouble, value.KindDecimal128:
		return dst, errNoUnit
	case value.KindDate:
		layout = "-01-02"
	case value.KindLocalTime:
		layout = "-01-02 15:04:05.999999999"
	case value.KindDateTime, value.KindInstant:
	default:
		return appendUsual(dst, v)
	}
	t := v.Time()
	year, era := t.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	if year < 1000 {
		dst = fmt.Appendf(dst, "%04d", year)
	} else {
		dst = strconv.AppendInt(dst, int64(year), 10)
	}
	return append(t.AppendFormat(dst, layout), era...), nil
}

var itemEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// appendArray appends an array's literal. Arrays within it are further dimensions, unless the items are JSON.
func appendArray(dst []byte, array value.Value, items class) (_ []byte, err error) {
	dst = append(dst, '{')
	start := len(dst)
	for index, item := range array.Fields() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		switch at := len(dst); {
		case isNull(item):
			dst = append(dst, "NULL"...)
		case item.Kind() == value.KindArray && items != classJSON:
			dst, err = appendArray(dst, item, items)
		default:
			dst, err = appendText(dst, item, items)
			escaped := itemEscaper.Replace(string(dst[at:]))
			dst = append(append(append(dst[:at], '"'), escaped...), '"')
		}
		if err != nil {
			return dst, fmt.Errorf("item %s: %w", index, err)
		}
	}
	return append(dst, '}'), nil
}

// escapes holds, for each byte that cannot stand for itself, what follows the backslash.
var escapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func appendEscaped(dst []byte, text string) ([]byte, error) {
	var high words.Marks
	for at := 0; at < len(text); {
		w := words.Head(text[at:])
		n := (w.Below(' ') | w.Equal('\\')).First()
		dst, at, high = w.AppendTo(dst)[:len(dst)+n], at+n, high|w.NotASCII()
		if n == words.Size || at == len(text) {
			continue
		}
		switch c := text[at]; {
		case c == 0:
			return dst, errNUL
		case escapes[c] == 0:
			dst = append(dst, c)
		default:
			dst = append(dst, '\\', escapes[c])
		}
		at++
	}
	if high != 0 && !utf8.ValidString(text) {
		return dst, errNotUTF8
	}
	return dst, nil
}
