// Package connecttest draws schemas and values for tests of Connect's JSON.
//
// This package is not a stable API.
package connecttest

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"pgregory.net/rapid"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/formats"
)

// Datum draws a schema and a value of it. The value may be null wherever the
// schema is optional or has a default. It stays within what JsonConverter
// itself can carry: finite numbers, no negative zero, no default on a struct.
func Datum() *rapid.Generator[formats.Datum] {
	return rapid.Custom(func(t *rapid.T) formats.Datum {
		s := drawSchema(t, 3)
		return formats.Datum{Value: drawValue(t, s, true), Schema: s}
	})
}

// The names of Debezium's semantic types that tests use.
const (
	DebeziumDate         = "io.debezium.time.Date"
	DebeziumTime         = "io.debezium.time.Time"
	MicroTime            = "io.debezium.time.MicroTime"
	NanoTime             = "io.debezium.time.NanoTime"
	DebeziumTimestamp    = "io.debezium.time.Timestamp"
	MicroTimestamp       = "io.debezium.time.MicroTimestamp"
	NanoTimestamp        = "io.debezium.time.NanoTimestamp"
	ZonedTimestamp       = "io.debezium.time.ZonedTimestamp"
	VariableScaleDecimal = "io.debezium.data.VariableScaleDecimal"
)

var scalars = []schema.Schema{
	{Type: schema.Boolean}, {Type: schema.Int8}, {Type: schema.Int16}, {Type: schema.Int32}, {Type: schema.Int64},
	{Type: schema.Float}, {Type: schema.Double}, {Type: schema.String}, {Type: schema.Bytes},
	{Type: schema.Bytes, Name: schema.Decimal}, {Type: schema.Int32, Name: schema.Date},
	{Type: schema.Int32, Name: schema.Time}, {Type: schema.Int64, Name: schema.Timestamp},
	{Type: schema.Int32, Name: DebeziumDate}, {Type: schema.Int32, Name: DebeziumTime},
	{Type: schema.Int64, Name: MicroTime}, {Type: schema.Int64, Name: NanoTime},
	{Type: schema.Int64, Name: DebeziumTimestamp}, {Type: schema.Int64, Name: MicroTimestamp},
	{Type: schema.Int64, Name: NanoTimestamp}, {Type: schema.Int64, Name: "example.Unknown", Version: 3, Doc: "a \"note\""},
	{Type: schema.Struct, Name: VariableScaleDecimal, Fields: []schema.Field{
		{Name: "scale", Schema: &schema.Schema{Type: schema.Int32}}, {Name: "value", Schema: &schema.Schema{Type: schema.Bytes}},
	}},
}

// pick draws evenly, which rapid's own ranges do not.
func pick(t *rapid.T, n int) int {
	const spread = 2654435761
	return int(uint64(rapid.Uint32().Draw(t, "choice")) * spread >> 8 % uint64(n))
}

func drawSchema(t *rapid.T, depth int) *schema.Schema {
	var s schema.Schema
	switch choice := pick(t, 7); {
	case depth == 0 || choice < 2:
		s = scalars[pick(t, len(scalars))]
	case choice == 2:
		s = schema.Schema{Type: schema.Array, Items: drawSchema(t, depth-1)}
	case choice == 3:
		keys := []schema.Type{schema.String, schema.Int32}[pick(t, 2)]
		s = schema.Schema{Type: schema.Map, Keys: &schema.Schema{Type: keys}, Values: drawSchema(t, depth-1)}
	default:
		s.Type = schema.Struct
		for i := range pick(t, 5) {
			s.Fields = append(s.Fields, schema.Field{Name: fmt.Sprintf("é%d", i), Schema: drawSchema(t, depth-1)})
		}
	}
	if s.Name == schema.Decimal {
		s.Parameters = []schema.Parameter{{Name: "scale", Value: strconv.Itoa(pick(t, 12) - 2)}}
	}
	s.Optional = pick(t, 2) == 1
	if s.Type != schema.Struct && pick(t, 2) == 1 {
		s.Default = drawValue(t, &s, false)
	}
	return &s
}

func drawValue(t *rapid.T, s *schema.Schema, nulls bool) value.Value {
	if nulls && (s.Optional || !s.Default.Missing()) && pick(t, 5) == 1 {
		return value.Null()
	}
	var b value.Builder
	switch {
	case s.Type == schema.Array:
		b.BeginArray("")
		for range pick(t, 4) {
			b.Add("", drawValue(t, s.Items, nulls))
		}
	case s.Type == schema.Map && s.Keys.Type == schema.String:
		b.BeginObject("")
		for i := range pick(t, 4) {
			b.Add(strings.Repeat("k", i), drawValue(t, s.Values, nulls))
		}
	case s.Type == schema.Map:
		// Small rising keys, which Java's hash map keeps in order.
		b.BeginArray("")
		for i := range pick(t, 4) {
			b.BeginArray("")
			b.Add("", value.Int32(int32(i)))
			b.Add("", drawValue(t, s.Values, nulls))
			b.End()
		}
	case s.Type == schema.Struct && s.Name == "":
		b.BeginObject("")
		for _, field := range s.Fields {
			b.Add(field.Name, drawValue(t, field.Schema, nulls))
		}
	default:
		return drawScalar(t, s)
	}
	return b.Finish()
}

func drawScalar(t *rapid.T, s *schema.Schema) value.Value {
	// Short of the counts that stand for infinite timestamps.
	n := rapid.Int64Range(-9e18, 9e18).Draw(t, "n")
	switch s.Name {
	case schema.Decimal:
		return drawDecimal(t, s.Parameter("scale"))
	case VariableScaleDecimal:
		return drawDecimal(t, strconv.Itoa(pick(t, 12)-2))
	case schema.Date, DebeziumDate:
		return value.Date(int32(n))
	case schema.Time:
		return value.TimeOfDay(time.Duration(max(n, -n)%86400001) * time.Millisecond)
	case DebeziumTime:
		return value.TimeOfDay(time.Duration(int32(n)) * time.Millisecond)
	case MicroTime:
		return value.TimeOfDay(time.Duration(n).Truncate(time.Microsecond))
	case NanoTime:
		return value.TimeOfDay(time.Duration(n))
	case schema.Timestamp:
		return value.DateTime(n)
	case DebeziumTimestamp:
		return value.LocalTime(time.UnixMilli(n))
	case MicroTimestamp:
		return value.LocalTime(time.UnixMicro(n))
	case NanoTimestamp:
		return value.LocalTime(time.Unix(0, n))
	}
	switch s.Type {
	case schema.Boolean:
		return value.Bool(n%2 == 0)
	case schema.Int8:
		return value.Int32(int32(int8(n)))
	case schema.Int16:
		return value.Int32(int32(int16(n)))
	case schema.Int32:
		return value.Int32(int32(n))
	case schema.Int64:
		return value.Int64(rapid.Int64().Draw(t, "int64"))
	case schema.Float:
		f, err := strconv.ParseFloat(fmt.Sprint(rapid.Float32().Filter(func(f float32) bool { return plain(float64(f)) }).Draw(t, "float")), 64)
		if err != nil {
			t.Fatal(err)
		}
		return value.Double(f)
	case schema.Double:
		return value.Double(rapid.Float64().Filter(plain).Draw(t, "double"))
	case schema.String:
		return value.String(rapid.StringN(0, 12, -1).Draw(t, "string"))
	default:
		return value.Binary(string(rapid.SliceOfN(rapid.Byte(), 0, 12).Draw(t, "bytes")))
	}
}

func plain(f float64) bool { return !math.IsInf(f, 0) && (f != 0 || !math.Signbit(f)) }

// drawDecimal draws a number whose text has exactly that scale.
func drawDecimal(t *rapid.T, scale string) value.Value {
	pattern := `-?[1-9][0-9]{0,40}`
	switch {
	case scale[0] == '-':
		pattern += "E" + scale[1:]
	case scale != "0":
		pattern = `(` + pattern + `\.[0-9]{` + scale + `})|(0\.[0-9]{` + scale + `})`
	}
	return value.Number(rapid.StringMatching(pattern).Draw(t, "decimal"))
}
