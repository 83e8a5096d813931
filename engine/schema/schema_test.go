package schema

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/internal/testkit"
)

func parse(t *testing.T, text string) value.Value {
	t.Helper()
	v, err := new(jsonvalue.Parser).Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// outline is Label with the fields of structs, and with scales and units.
func outline(s *Schema) string {
	switch scale, fixed := s.Scale(); {
	case s.Logical() == LogicalStruct:
		var fields []string
		for _, f := range s.Fields {
			fields = append(fields, f.Name+": "+outline(f.Schema))
		}
		return "{" + strings.Join(fields, ", ") + "}"
	case s.Logical() == LogicalArray:
		return "[" + outline(s.Items) + "]"
	case fixed && s.Precision() == 0:
		return fmt.Sprintf("%s(,%d)", s.Label(), scale)
	case s.Unit() != 0:
		return s.Label() + " " + s.Unit().String()
	default:
		return s.Label()
	}
}

func TestInfer(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":1,"b":1.50,"c":"x","d":true,"e":null,"f":[],"g":{}}`: "{a: int64, b: number(,2), c: string, d: boolean, e: unknown, f: [unknown], g: {}}",
		`[1,null,2.5,0.125]`:                    "[number(,3)]",
		`[{"a":null},{"b":1,"a":[1]},{"a":[]}]`: "[{a: [int64], b: int64}]",
		`[1,"b"]`:                               "[mixed]",
		`[{},[]]`:                               "[mixed]",
	} {
		if got := outline(Infer(parse(t, text))); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestCoverWidensOnlyForAValueThatDoesNotFit(t *testing.T) {
	for _, c := range []struct {
		schema *Schema
		value  value.Value
		want   string // empty if the schema stays
	}{
		{Of(LogicalInt32), value.Int64(5), ""},
		{Of(LogicalInt32), value.Int64(3_000_000_000), "int64"},
		{Of(LogicalInt64), value.Number("10.5"), "number(,1)"},
		{Of(LogicalInt64), value.Double(1), "number"},
		{Of(LogicalFloat), value.Double(0.1), ""},
		{Of(LogicalFloat), value.Double(16777217.125), "double"},
		{Of(LogicalDouble), value.Int64(1<<53 + 1), "number"},
		{DecimalOf(4, 2), value.Number("12.300"), ""},
		{DecimalOf(4, 2), value.Int32(123), "decimal(12,2)"},
		{Of(LogicalDate), value.String(value.Infinity), ""},
		{Of(LogicalDate), value.String("soon"), "mixed"},
		{Of(LogicalInstant), value.String("2024-01-01T00:00:00Z"), ""},
		{Of(LogicalTime), value.TimeOfDay(24 * time.Hour), ""},
		{Of(LogicalTime), value.TimeOfDay(30 * time.Hour), "duration 1ns"},
		{Of(LogicalJSON), value.String("{}"), ""},
		{nil, value.FromPayload(value.KindBinary, "\x10\x00\x00\x00\x040123456789abcdef"), "uuid"},
	} {
		if got := Cover(c.schema, c.value); c.want == "" && got != c.schema || c.want != "" && outline(got) != c.want {
			t.Errorf("%s and %v give %s, want %q", c.schema.Label(), c.value, outline(got), c.want)
		}
	}
}

func TestCoverAllocatesNothingForARowThatFits(t *testing.T) {
	row := parse(t, `{"id":1,"name":"a","tags":["x"],"address":{"zip":null}}`)
	s := Infer(row)
	if allocations := testing.AllocsPerRun(10, func() { Cover(s, row) }); allocations > 0 {
		t.Errorf("it allocates %v times", allocations)
	}
}

func TestFillKeepsWhatIsStated(t *testing.T) {
	stated := &Schema{Type: Struct, Fields: []Field{
		{"price", DecimalOf(4, 2)}, {"gone", Of(LogicalDate)}, {"tags", &Schema{Type: Array, Items: Of(LogicalUnknown)}},
	}}
	if row := parse(t, `{"price":1,"tags":[]}`); !stated.Describes(row) {
		t.Error("it does not describe a row that has nothing more")
	}
	row := parse(t, `{"id":1,"price":123.456,"tags":["a"]}`)
	filled := Fill(stated, Infer(row))
	if got := outline(filled); stated.Describes(row) || !filled.Describes(row) || got != "{id: int64, price: decimal(4,2), tags: [string], gone: date}" {
		t.Errorf("got %s", got)
	}
}

func TestWiden(t *testing.T) {
	for _, c := range []struct {
		a, b *Schema
		want string
	}{
		{Of(LogicalInt16), Of(LogicalInt64), "int64"},
		{Of(LogicalInt16), Of(LogicalFloat), "float"},
		{Of(LogicalInt32), Of(LogicalFloat), "double"},
		{Of(LogicalInt64), Of(LogicalDouble), "number"},
		{DecimalOf(10, 2), DecimalOf(6, 4), "decimal(12,4)"},
		{DecimalOf(10, 2), Of(LogicalInt64), "decimal(21,2)"},
		{DecimalOf(10, 2), Of(LogicalDecimal), "decimal"},
		{DecimalOf(10, 2), Of(LogicalDouble), "number"},
		{Of(LogicalDate), Of(LogicalLocalTimestamp), "local timestamp 1µs"},
		{OfUnit(LogicalTime, time.Millisecond), Of(LogicalTime), "time 1µs"},
		{Of(LogicalLocalTimestamp), Of(LogicalInstant), "mixed"},
		{Of(LogicalUUID), Of(LogicalEnum), "string"},
		{Of(LogicalInt32), Of(LogicalString), "mixed"},
		{nil, Of(LogicalBytes), "bytes"},
	} {
		if got, reversed := outline(Widen(c.a, c.b)), outline(Widen(c.b, c.a)); got != c.want || reversed != c.want {
			t.Errorf("%s and %s give %s, and reversed %s, want %s", c.a.Label(), c.b.Label(), got, reversed, c.want)
		}
	}
}

// A table that has widened for two types must have no need to widen for either again.
func TestWideningComesToRest(t *testing.T) {
	types := []*Schema{DecimalOf(4, 2), DecimalOf(30, 0), DecimalOf(0, 5), numberOf(1), OfUnit(LogicalTime, time.Nanosecond), OfUnit(LogicalInstant, time.Millisecond)}
	for _, logical := range []Logical{
		LogicalBoolean, LogicalInt8, LogicalInt32, LogicalInt64, LogicalFloat, LogicalDouble, LogicalString, LogicalBytes, LogicalDecimal, LogicalDate,
		LogicalTime, LogicalLocalTimestamp, LogicalInstant, LogicalDuration, LogicalInterval, LogicalYear, LogicalUUID, LogicalJSON, LogicalUnknown, LogicalNumber,
	} {
		types = append(types, Of(logical))
	}
	testkit.Check(t, func(t *rapid.T) {
		seen := rapid.SliceOfN(rapid.SampledFrom(types), 1, 4).Draw(t, "types")
		var all *Schema
		for _, s := range seen {
			all = Widen(all, s)
		}
		for _, s := range seen {
			if again := Widen(all, s); again != all {
				t.Fatalf("%s widens to %s for %s", outline(all), outline(again), outline(s))
			}
		}
	})
}

func TestInterpret(t *testing.T) {
	at := time.Date(2024, 1, 2, 3, 4, 5, 600, time.UTC)
	const parts = `{"year":2024,"month":1,"day":2,"hour":3,"minute":4,"second":5,"nanos":600,"offsetSeconds":-1800}`
	for _, c := range []struct {
		name     string
		in, want value.Value
	}{
		{"data.Bits", value.Binary("\x05\x01"), value.String("100000101")},
		{"data.Bits", value.Binary(""), value.String("")},
		{"time.MicroDuration", value.Int64(5402500000), value.String("PT1H30M2.5S")},
		{"time.MicroDuration", value.Int64(-1), value.String("PT0H0M-0.000001S")},
		{"time.NanoDuration", value.TimeOfDay(30 * time.Hour), value.String("PT30H0M0S")},
		{"time.ZonedTimestamp", value.String("2024-01-02T04:04:05.0000006+01:00"), value.Instant(at)},
		{"time.ZonedTimestamp", value.String("-infinity"), value.String(value.NegativeInfinity)},
		{"time.ZonedTimestamp", value.String("2024-01-02T04:04:05"), value.Value{}},
		{"time.IsoDate", value.String("1970-01-02Z"), value.Date(1)},
		{"time.IsoDate", value.String("+5877611-06-21Z"), value.String(value.Infinity)},
		{"time.IsoTime", value.String("01:00:00Z"), value.TimeOfDay(time.Hour)},
		{"time.IsoTimestamp", value.String("2024-01-02T03:04:05.0000006Z"), value.LocalTime(at)},
		{"time.StructuredDate", parse(t, parts), value.Date(19724)},
		{"time.StructuredDate", parse(t, `{"year":0,"month":0,"day":0}`), value.Value{}},
		{"time.StructuredDate", parse(t, `{"specialValue":"POSITIVE_INFINITY"}`), value.String(value.Infinity)},
		{"time.StructuredTimestamp", parse(t, parts), value.LocalTime(at)},
		{"time.StructuredZonedTimestamp", parse(t, parts), value.Instant(at.Add(30 * time.Minute))},
		{"time.StructuredZonedTime", parse(t, parts), value.String("03:04:05.0000006-00:30")},
		{"time.StructuredDuration", parse(t, `{"years":1,"days":-3,"seconds":-6,"nanos":-5000}`), value.String("P1Y0M-3DT0H0M-6.000005S")},
		{"time.StructuredTime", value.Null(), value.Null()},
	} {
		spelled := spellingsByName["io.debezium."+c.name]
		got, err := (&Schema{Type: spelled.base, Name: spelled.name}).Interpret(c.in)
		if (err != nil) != c.want.Missing() || err == nil && got != c.want {
			t.Errorf("%s gives %v, %v, want %v", c.name, got, err, c.want)
		}
	}
}
