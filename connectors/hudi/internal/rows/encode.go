package rows

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"streamctl/engine/value"
	"streamctl/internal/formats/avroformat"
	"streamctl/internal/formats/plaintext"
	"streamctl/internal/jsonvalue"
)

// ErrNoColumn reports a field that the type lacks.
var ErrNoColumn = errors.New("the table has no such column; add it to schema, or remove it with map")

var (
	errRequired = errors.New("the column cannot be null; set the field with map")
	errTwice    = errors.New("it occurs twice")
)

// Encoder turns values into Avro, and fails rather than change one.
type Encoder struct {
	// Untyped names a field of the last row that was left out because it has
	// no column yet, and was an empty array or object, which shows no type.
	Untyped string

	buf []byte
	// members holds the fields of each record that is open, in the type's order.
	members []value.Value
}

// Encode returns a row, which is valid until the next call.
func (e *Encoder) Encode(t *Type, row value.Value) ([]byte, error) {
	e.buf, e.members, e.Untyped = e.buf[:0], e.members[:0], ""
	if row.Kind() != value.KindObject {
		return nil, errors.New("its value is not an object, so it has no columns; make it one with convert or map")
	}
	err := e.record(t, row)
	return e.buf, err
}

func appendBranch(dst []byte, t *Type, null bool) []byte {
	switch {
	case !t.nullable:
		return dst
	case null == t.nullLast:
		return append(dst, 2)
	default:
		return append(dst, 0)
	}
}

// AppendText adds one of Avro's strings, or its bytes.
func AppendText[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendVarint(dst, int64(len(text))), text...)
}

func (e *Encoder) encode(t *Type, v value.Value) error {
	kind := v.Kind()
	null := kind == value.KindMissing || kind == value.KindNull
	e.buf = appendBranch(e.buf, t, null)
	switch {
	case null && t.nullable:
		return nil
	case null:
		return errRequired
	case t.kind == Record && (kind == value.KindObject || kind == value.KindArray && t.isEntry()):
		return e.record(t, v)
	case t.kind == Array && kind == value.KindArray, t.kind == Map && kind == value.KindObject:
		return e.collection(t, v)
	case kind == value.KindString && !utf8.ValidString(v.Text()):
		return jsonvalue.ErrNotUTF8
	case e.scalar(t, v):
		return nil
	default:
		return fmt.Errorf("the column is %s, and cannot hold %s unchanged; convert the field with map, or give a new table a schema", t.label(), describe(v))
	}
}

// isEntry reports whether t stands for a pair in a map whose keys are not strings.
func (t *Type) isEntry() bool {
	return len(t.fields) == 2 && t.fields[0].name == "key" && t.fields[1].name == "value"
}

func (e *Encoder) record(t *Type, v value.Value) error {
	start, next := len(e.members), 0
	e.members = append(e.members, make([]value.Value, len(t.fields))...)
	for name, member := range v.Fields() {
		i, listed := next, next < len(t.fields)
		if v.Kind() == value.KindObject && (!listed || t.fields[i].name != name) {
			i, listed = t.place[name]
		}
		switch {
		case listed && e.members[start+i].Missing():
			e.members[start+i], next = member, i+1
		case listed:
			return inField(name, errTwice)
		case !untyped(member):
			return inField(name, ErrNoColumn)
		case member.Kind() != value.KindNull:
			e.Untyped = name
		}
	}
	for i := range t.fields {
		if err := e.encode(t.fields[i].Type, e.members[start+i]); err != nil {
			return inField(t.fields[i].name, err)
		}
	}
	e.members = e.members[:start]
	return nil
}

func (e *Encoder) collection(t *Type, v value.Value) error {
	var count int64
	var seen map[string]bool
	for range v.Fields() {
		count++
	}
	if count > 0 {
		e.buf = binary.AppendVarint(e.buf, count)
	}
	if t.kind == Map {
		seen = make(map[string]bool, count)
	}
	for name, item := range v.Fields() {
		if t.kind == Map {
			if seen[name] {
				return inField(name, errTwice)
			}
			if !utf8.ValidString(name) {
				return inField(name, jsonvalue.ErrNotUTF8)
			}
			seen[name], e.buf = true, AppendText(e.buf, name)
		}
		if err := e.encode(t.items, item); err != nil {
			return inField(name, err)
		}
	}
	e.buf = append(e.buf, 0)
	return nil
}

func isNumber(v value.Value) bool {
	kind := v.Kind()
	return kind == value.KindInt64 || kind == value.KindInt32 || kind == value.KindDouble || kind == value.KindNumber || kind == value.KindDecimal128
}

func (e *Encoder) scalar(t *Type, v value.Value) (fits bool) {
	switch t.kind {
	case Boolean:
		e.buf = append(e.buf, value.Bool(v.Bool()).Payload()...)
		return v.Kind() == value.KindBool
	case Int, Long:
		n, fits := integer(t, v)
		e.buf = binary.AppendVarint(e.buf, n)
		return fits && (t.kind == Long || n == int64(int32(n)))
	case Float:
		f, fits := avroformat.Float(v)
		e.buf = binary.LittleEndian.AppendUint32(e.buf, math.Float32bits(f))
		return fits && isNumber(v)
	case Double:
		f, fits := double(v)
		e.buf = binary.LittleEndian.AppendUint64(e.buf, math.Float64bits(f))
		return fits
	case String:
		s, fits := text(v)
		e.buf = AppendText(e.buf, s)
		return fits
	case Enum:
		i := slices.Index(t.symbols, v.Text())
		e.buf = binary.AppendVarint(e.buf, int64(i))
		return i >= 0
	case Bytes, Fixed:
		return e.bytes(t, v)
	default:
		return false
	}
}

// bytes lets a decimal come as text, which is how JSON often carries one.
func (e *Encoder) bytes(t *Type, v value.Value) (fits bool) {
	_, bytes := v.Binary()
	if fits = v.Kind() == value.KindBinary; t.logical == logicalDecimal {
		bytes, fits = avroformat.Decimal(v, t.precision, t.scale, t.size)
	}
	if t.kind == Bytes {
		e.buf = AppendText(e.buf, bytes)
		return fits
	}
	e.buf = append(e.buf, bytes...)
	return fits && len(bytes) == t.size
}

func double(v value.Value) (f float64, fits bool) {
	const exactDigits = 15 // A double gives back any decimal of so many digits.
	switch digits := v.Text(); {
	case !isNumber(v):
		return 0, false
	case digits != "" && len(digits) <= exactDigits && !strings.ContainsAny(digits, "eE"):
		f, err := strconv.ParseFloat(digits, 64)
		return f, err == nil
	case (v.Kind() == value.KindInt32 || v.Kind() == value.KindInt64) && math.Abs(float64(v.Int())) < 1e15:
		return float64(v.Int()), true
	default:
		return avroformat.Double(v)
	}
}

// text refuses what JSON has a type for, since that is a field whose type has changed.
func text(v value.Value) (_ string, fits bool) {
	switch kind := v.Kind(); {
	case kind == value.KindString:
		return v.Text(), true
	case isNumber(v), kind == value.KindBool, kind == value.KindObject, kind == value.KindArray:
		return "", false
	default:
		s, err := plaintext.Of(v)
		return s, err == nil
	}
}

// integer takes a number for a date or a time as the count itself, and text as ISO 8601.
func integer(t *Type, v value.Value) (n int64, fits bool) {
	const secondsPerDay = 24 * 60 * 60
	if isNumber(v) {
		return avroformat.Long(v)
	}
	switch c := clocks[t.logical]; {
	case t.logical == "":
		return 0, false
	case t.logical == logicalDate && v.Kind() == value.KindString:
		day, err := time.Parse(time.DateOnly, v.Text())
		return day.Unix() / secondsPerDay, err == nil
	case t.logical == logicalDate:
		return v.Int(), v.Kind() == value.KindDate
	case c.ofDay:
		return v.Int() / int64(c.unit), v.Kind() == value.KindTimeOfDay && v.Int()%int64(c.unit) == 0
	default:
		at, isTime := moment(v)
		perSecond := int64(time.Second / c.unit)
		n = at.Unix()*perSecond + int64(at.Nanosecond())/int64(c.unit)
		return n, isTime && time.Unix(n/perSecond, n%perSecond*int64(c.unit)).Equal(at)
	}
}

// moment reads a time with no zone as UTC.
func moment(v value.Value) (_ time.Time, isTime bool) {
	if v.Kind() != value.KindString {
		return v.Time(), v.Kind() == value.KindDateTime || v.Kind() == value.KindInstant || v.Kind() == value.KindLocalTime
	}
	at, err := time.Parse(time.RFC3339, v.Text())
	if err != nil {
		at, err = time.Parse("2006-01-02T15:04:05", v.Text())
	}
	return at, err == nil
}

func describe(v value.Value) string {
	switch v.Kind() {
	case value.KindObject:
		return "an object"
	case value.KindArray:
		return "an array"
	case value.KindString:
		return fmt.Sprintf("the text %.40q", v.Text())
	default:
		s, err := plaintext.Of(v)
		if err != nil {
			return "this BSON type"
		}
		return fmt.Sprintf("the value %.40s", s)
	}
}
