package coltype

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

// column reads a type as name, name:modifier or name[].
func column(spelled string, maker Maker) *Type {
	spelled, array := strings.CutSuffix(spelled, "[]")
	name, digits, _ := strings.Cut(spelled, ":")
	modifier := -1
	if _, err := fmt.Sscan(digits, &modifier); err != nil && digits != "" {
		panic(err)
	}
	t := New(name, modifier, array)
	t.Maker, t.ZoneKnown, t.MoneySample = maker, true, "$1.23"
	return &t
}

// outcome returns the field, or "-> " and the wider type, or "! " and the refusal.
func outcome(v value.Value, s *schema.Schema, t *Type) string {
	var e Encoder
	e.Begin(&engine.Record{Schema: &schema.Schema{Type: schema.Struct, Fields: []schema.Field{{Name: "V", Schema: s}}}})
	field, err := e.AppendField(nil, v, "v", t)
	if outgrown, ok := errors.AsType[*Outgrown](err); ok {
		return "-> " + outgrown.To
	} else if err != nil {
		return "! " + err.Error()
	}
	return string(field)
}

// A sample's want is an outcome, of which a refusal may be only a part.
type sample struct {
	column string
	value  value.Value
	schema *schema.Schema
	want   string
}

func check(t *testing.T, maker Maker, adjust func(*Type), samples []sample) {
	t.Helper()
	for i, s := range samples {
		c := column(s.column, maker)
		if adjust != nil {
			adjust(c)
		}
		got := outcome(s.value, s.schema, c)
		if part, refused := strings.CutPrefix(s.want, "! "); got != s.want && (!refused || !strings.HasPrefix(got, "! ") || !strings.Contains(got, part)) {
			t.Errorf("sample %d, for %s: got %s, want %s", i, s.column, got, s.want)
		}
	}
}

var (
	text, fromJSON = value.String, valuetest.JSON
	of             = schema.Of
	noon           = time.Date(2024, 5, 1, 12, 0, 0, 0, time.UTC)
	someUUID       = valuetest.Extended(`{"$binary":{"base64":"ABEiM0RVZneImaq7zN3u/w==","subType":"04"}}`)
)

func bits(length int) *schema.Schema {
	s := of(schema.LogicalBits)
	s.Parameters = []schema.Parameter{{Name: "length", Value: fmt.Sprint(length)}}
	return s
}

func arrayOf(items schema.Logical) *schema.Schema {
	return &schema.Schema{Type: schema.Array, Items: of(items)}
}

func TestTextAndJSON(t *testing.T) {
	check(t, User, nil, []sample{
		// Greenplum 6 and PostgreSQL are known to read the first four alike.
		{"text", text("a\tb\nc\rd\\e"), nil, `a\tb\nc\rd\\e`},
		{"bytea", value.Binary("\x00\xff\\"), nil, `\\x00ff5c`},
		{"text[]", fromJSON(`["a,b","q\"q",null,"NULL","b\\s",""]`), nil, `{"a,b","q\\"q",NULL,"NULL","b\\\\s",""}`},
		{"jsonb", fromJSON(`{"k":"a\nb\\c\"d"}`), nil, `{"k":"a\\nb\\\\c\\"d"}`},
		{"jsonb", value.Null(), nil, `\N`},
		{"jsonb", text("123"), nil, `123`},
		{"jsonb", fromJSON(`[{"a":1,"b":2,"a":3}]`), nil, `! the name "a" twice`},
		{"jsonb", text(`{"a":1,"a":2}`), nil, `! the name "a" twice`},
		{"json", fromJSON(`{"a":1,"a":2}`), nil, `{"a":1,"a":2}`},
		{"jsonb", valuetest.Extended(`{"a":[{"$maxKey":1}]}`), nil, "! MaxKey"},
		{"text", valuetest.Extended(`{"$minKey":1}`), nil, "! MinKey"},
		{"jsonb[]", fromJSON(`[[1],{"a":2}]`), nil, `{"[1]","{\\"a\\":2}"}`},
		{"text", valuetest.Extended(`{"$regularExpression":{"pattern":"\\d\"","options":"i"}}`), nil, `/\\d"/i`},
		{"text", text("a\x00"), nil, "! NUL"},
		{"text[]", fromJSON(`["\u0000"]`), nil, "! NUL"},
		{"text", text("\xff"), nil, "! UTF-8"},
		{"varchar:7", text("éé "), nil, "éé "},
		{"varchar:7", text("abc "), nil, "! last spaces"},
		{"varchar:7[]", text(`{abc , "abc "}`), nil, "! last spaces"},
		{"bpchar:7", text("abc "), nil, "abc "},
		{"name", text(strings.Repeat("n", 64)), nil, "! cut off"},
		{"char", text("ab"), nil, "! cut off"},
		{"text[]", text(`[0:3]={ a b ,null,"NULL",\"}`), nil, `[0:3]={ "a b",NULL,"NULL","\\""}`},
		{"int4[]", fromJSON(`[[]]`), nil, "! empty array"},
		{"hstore", text(`{"a":"x\"","b":null}`), of(schema.LogicalJSON), `"a"=>"x\\"","b"=>NULL`},
		{"uuid", someUUID, nil, "00112233-4455-6677-8899-aabbccddeeff"},
	})
}

func TestADocumentsStringStaysAString(t *testing.T) {
	var e Encoder
	e.Begin(&engine.Record{Op: engine.OpInsert, Marks: engine.Document, Value: fromJSON(`{"sku":1}`)})
	if got, err := e.AppendField(nil, text("12"), "v", column("jsonb", User)); string(got) != `"12"` || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestNumbers(t *testing.T) {
	check(t, User, nil, []sample{
		{"int4", value.Number("1e3"), nil, "1000"},
		{"int4", value.Number("1.5"), nil, "1.5"}, // The database refuses it.
		{"float4", value.Double(16777217.125), nil, "16777217.125"},
		{"numeric", value.Binary("\xd7\x6d\xf8"), nil, "! cannot hold"}, // Its Base64 is 1234.
		{"numeric", text("NEGATIVE_INFINITY"), nil, "-Infinity"},
		{"oid", value.Int64(-1), nil, "! negative"},
		{"money", value.Number("1E3"), nil, "1000.00"},
		{"money", text("-$1,234.50"), nil, "-1234.50"},
		{"money", text("1,5"), nil, "! takes a number"},
		{"sparsevec", fromJSON(`{"dimensions":5,"vector":[[1,0.5],[4,2]]}`), nil, "{1:0.5,4:2}/5"},
	})
	check(t, User, func(c *Type) { c.MoneySample = "1,23 €" }, []sample{{"money", value.Number("1.5"), nil, "1,50"}})
	check(t, User, func(c *Type) { c.MoneySample = "¥1" }, []sample{{"money", value.Int64(1200), nil, "1200"}})
}

func TestBytesAndBits(t *testing.T) {
	check(t, User, nil, []sample{
		{"bytea[]", fromJSON(`["AP8="]`), nil, `{"\\\\x00ff"}`},
		{"bytea", text("not base64"), nil, "! Base64"},
		{"bytea", text("d41d8cd9"), nil, "! binary_text"},
		{"bytea", text(""), nil, `\\x`},
		{"bytea", value.Binary("\x05\x01"), bits(16), `\\x0501`},
		{"bit:16", value.Binary("\x05\x01"), bits(16), "0000000100000101"},
		{"varbit:24", value.Binary("\x05"), bits(24), "101"},
		{"text", value.Binary("\x05"), bits(4), "0101"},
		{"pg_lsn", value.Binary("16/B3"), of(schema.LogicalBytes), "16/B3"},
		{"bit:1", value.Bool(true), nil, "1"},
		{"varbit", value.Int64(10), nil, "! cannot hold"},
		{"varbit", value.Binary("\x07\x4d\x35"), nil, "! cannot hold"}, // Its Base64 is B001.
	})
	check(t, User, func(c *Type) { c.BinaryText = Hex }, []sample{{"bytea", text("d41d8cd9"), nil, `\\xd41d8cd9`}, {"bytea", text("AP8="), nil, "! not hex"}})
	check(t, User, func(c *Type) { c.BinaryText = Base64 }, []sample{{"bytea", text("AAAA"), nil, `\\x000000`}, {"bytea", text("_w=="), nil, `\\xff`}})
}

func TestTimes(t *testing.T) {
	const uncertain = "! one certain meaning"
	check(t, User, nil, []sample{
		{"date", value.Date(-719528), nil, "0001-01-01 BC"},
		{"date", text("0044-03-15 BC"), nil, "0044-03-15 BC"},
		{"date", text("20240501"), nil, "2024-05-01"},
		{"date", text("01-MAY-2024"), nil, "2024-05-01"},
		{"date", text("2024-05-01Z"), nil, "2024-05-01"},
		{"date", text("-Infinity"), nil, "-infinity"},
		{"date", text("01.02.2024"), nil, "! ambiguous"},
		{"date", text("13.02.2024"), nil, "2024-02-13"},
		{"date", text("02/13/2024"), nil, "2024-02-13"},
		{"timestamp", text("Wed May  1 10:00:00 UTC 2024"), nil, "2024-05-01 10:00:00"},
		{"date", text("24-05-01"), nil, uncertain},
		{"date", text("today"), nil, uncertain},
		{"date", text(""), nil, uncertain},
		{"date", text("2024-05-01 00:00:00"), nil, "2024-05-01"},
		{"date", text("2024-05-01T00:00:00+05:00"), nil, "! cannot hold"},
		{"date", value.LocalTime(noon), nil, "! cannot hold"},
		{"date", value.Int64(19000), nil, "! unit"},
		{"date[]", text("{2024-05-01,now}"), nil, uncertain},
		{"daterange", text("[01.02.2024,)"), nil, "! ambiguous"},
		{"daterange", text("EMPTY"), nil, "empty"},
		{"tsmultirange", text(`{["2024-05-01 10:00+05",infinity)}`), nil, `{["2024-05-01 05:00:00","infinity")}`},
		{"timestamp", text("2024-05-01T10:00:00+05:00"), nil, "2024-05-01 05:00:00"},
		{"timestamp", text("2024-05-01 10:00:00 -0530"), nil, "2024-05-01 15:30:00"},
		{"timestamp", text("Wed, 1 May 2024 10:00:00 GMT"), nil, "2024-05-01 10:00:00"},
		{"timestamp", text("May 1, 2024 12:30 AM"), nil, "2024-05-01 00:30:00"},
		{"timestamp", text("2024-05-01 10:00:00 IST"), nil, uncertain},
		{"timestamp", text("2024-05-01 10:00:00 Europe/Oslo"), nil, "! name of a zone"},
		{"timestamp", text("2016-12-31 23:59:60"), nil, uncertain},
		{"timestamp", text("10:00:00"), nil, "! cannot hold"},
		{"timestamp", value.Instant(noon.Add(1)), nil, "2024-05-01 12:00:00.000000001"},
		{"timestamptz", value.Instant(time.Unix(1, 5000)), nil, "1970-01-01 00:00:01.000005+00"},
		{"timestamptz", text("-0043-03-15T12:00:00.000000Z"), of(schema.LogicalInstant), "0044-03-15 12:00:00+00 BC"},
		{"timestamptz", text("2024/5/1 10:00 Europe/Oslo"), nil, "2024-05-01 10:00:00 Europe/Oslo"},
		{"timestamptz", value.LocalTime(noon), nil, "2024-05-01 12:00:00"},
		{"time", value.TimeOfDay(90 * time.Minute), nil, "01:30:00"},
		{"time", value.Int64(5402500000), of(schema.LogicalDuration), "01:30:02.5"},
		{"time", text("1:30 pm"), nil, "13:30:00"},
		{"time", text("10:00:00Z"), nil, "10:00:00"},
		{"time", text("10:00:00+05:00"), nil, uncertain},
		{"time", text("2024-05-01 10:00:00"), nil, "! cannot hold"},
		{"timetz", text("10:00:00.5-05:30"), nil, "10:00:00.5-05:30"},
		{"timetz", text("now"), nil, uncertain},
	})
	check(t, User, func(c *Type) { c.ZoneKnown, c.DateOrder = false, DayFirst }, []sample{
		{"date", text("01.02.2024"), nil, "2024-02-01"},
		{"timestamptz", text("2024-05-01 10:00:00"), nil, "! timezone=UTC"},
		{"timestamptz", value.Date(1), nil, "! timezone=UTC"},
		{"timetz", text("10:00"), nil, "! timezone=UTC"},
	})
	check(t, User, func(c *Type) { c.DateOrder = MonthFirst }, []sample{{"date", text("01/02/2024"), nil, "2024-01-02"}, {"date", text("13/02/2024"), nil, uncertain}})
}

func TestIntervals(t *testing.T) {
	ending := func(bit int) string { return fmt.Sprint("interval:", 1<<bit<<16|0xFFFF) }
	months, days, minutes := ending(1), ending(3), ending(11)
	check(t, User, nil, []sample{
		{"interval", value.Int64(-5402500000), of(schema.LogicalDuration), "PT-1H-30M-2.5S"},
		{"interval", value.TimeOfDay(-30 * time.Hour), nil, "-30:00:00"},
		{"interval", value.Int64(5), nil, "! unit"},
		{"interval", text("5"), nil, "! unit"},
		{"interval", text("-infinity"), nil, "-infinity"},
		{"interval", text("-1 days +02:00:00"), nil, "-1 days +02:00:00"},
		{"interval", text("-1 days"), nil, "-1 days"},
		{"interval", text("-1 2:03:04"), nil, "! sign"},
		{months, value.Int64(14 * averageMonth.Microseconds()), of(schema.LogicalDuration), "14 months"},
		{months, text("P1Y2M0DT0H0M0S"), nil, "P1Y2M0DT0H0M0S"},
		{months, text("PT2M"), nil, "! only whole months"},
		{days, text("3 days"), nil, "3 days"},
		{days, text("1.5 days"), nil, "! only whole days"},
		{days, value.Int64(25 * time.Hour.Microseconds()), of(schema.LogicalDuration), "! only whole days"},
		{minutes, text("1 day 02:03:00"), nil, "1 day 02:03:00"},
		{minutes, text("02:03:04"), nil, "! only whole minutes"},
	})
}

func TestShapes(t *testing.T) {
	const point = `{"$binary":{"base64":"AQEAAAAAAAAAAADwPwAAAAAAAABA","subType":"00"}}`
	segment := func(extensions string) value.Value {
		return valuetest.Extended(`{"wkb":{"$binary":{"base64":"AQIAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAA+D8=","subType":"00"}},"extensions":` + extensions + `}`)
	}
	check(t, User, nil, []sample{
		{"point", fromJSON(`{"x":1.5,"y":"NaN","srid":null}`), nil, "(1.5,NaN)"},
		{"point", fromJSON(`{"x":1,"y":2,"z":3}`), nil, "! cannot hold"},
		{"point", fromJSON(`{"x":1,"y":2,"srid":4326}`), nil, "! SRID"},
		{"lseg", segment(`{"type":"lseg"}`), nil, "[(0.0,0.0),(1.0,1.5)]"},
		{"path", segment(`{"type":"path","closed":"true"}`), nil, "((0.0,0.0),(1.0,1.5))"},
		{"box", segment(`{"type":"lseg"}`), nil, "! cannot hold"},
		{"box", segment(`{"type":"box"}`), nil, "! Well-Known Binary"},
		{"box[]", fromJSON(`["(1,1),(0,0)","(2,2),(0,0)"]`), nil, `{"(1,1),(0,0)";"(2,2),(0,0)"}`},
		{"geometry", valuetest.Extended(`{"wkb":` + point + `,"srid":4326}`), nil, "0101000020e6100000000000000000f03f0000000000000040"},
	})
}

func TestOwnColumnsWidenOrRefuse(t *testing.T) {
	const mixed = "! no type holds both"
	check(t, FromRows, nil, []sample{
		{"int8", value.Number("10.5"), nil, "-> numeric"},
		{"int8", value.Double(10.5), nil, "-> numeric"},
		{"int8", value.Number("9223372036854775808"), nil, "-> numeric"},
		{"int8", text("7"), nil, "7"},
		{"int8", text("007"), nil, mixed},
		{"int8", text("SW1A"), of(schema.LogicalString), "-> text"},
		{"numeric", text("007"), of(schema.LogicalString), "-> text"},
		{"bool", text("yes"), of(schema.LogicalString), "-> text"},
		{"int8", value.Bool(true), nil, mixed},
		{"int2", value.Int32(40000), of(schema.LogicalInt32), "-> integer"},
		{"int4", value.Int64(1 << 40), of(schema.LogicalInt64), "-> bigint"},
		{"int4", value.Double(0.5), of(schema.LogicalDouble), "-> double precision"},
		{"int4[]", fromJSON("[1,4000000000]"), arrayOf(schema.LogicalInt64), "-> bigint[]"},
		{"float4", value.Double(0.1), of(schema.LogicalFloat), "0.1"},
		{"float4", value.Double(0.1), of(schema.LogicalDouble), "-> double precision"},
		{"float8", value.Int64(1<<53 + 1), nil, "-> numeric"},
		{"float8", value.Number("0.1"), nil, "0.1"},
		{"numeric", value.Double(math.NaN()), nil, "NaN"},
		{"bool", text("yes"), nil, mixed},
		{"bool", value.Int64(1), nil, mixed},
		{"text", value.Int64(1), nil, "1"},
		{"uuid", someUUID, nil, "00112233-4455-6677-8899-aabbccddeeff"},
		{"uuid", text("00112233445566778899AABBCCDDEEFF"), nil, "-> text"},
		{"tsvector", text("b a"), of(schema.LogicalString), "-> text"},
		{"bytea", text("AP8="), nil, mixed},
		{"bit:4", value.Binary("\x05"), bits(4), "0101"},
		{"bit:4", value.Binary("\x05"), bits(8), "-> bit varying"},
		{"date", value.LocalTime(noon), nil, "-> timestamp without time zone"},
		{"date", value.Instant(noon), nil, mixed},
		{"timestamp", value.Date(0), nil, "1970-01-01 00:00:00"},
		{"timestamp", value.Instant(noon), nil, mixed},
		{"timestamp", value.LocalTime(noon.Add(1)), nil, "! timestamp(6)"},
		{"timestamp", text("2024-05-01 12:00:00.0000001"), nil, "! timestamp(6)"},
		{"timestamptz", value.LocalTime(noon), nil, mixed},
		{"time", value.TimeOfDay(30 * time.Hour), of(schema.LogicalTime), "-> interval"},
		{"time", value.TimeOfDay(-time.Second), nil, "-> interval"},
		{"time", text("P1D"), of(schema.LogicalInterval), "-> interval"},
		{"interval", value.TimeOfDay(1), nil, "! finer than"},
		{"jsonb", text("123"), nil, `"123"`},
		{"jsonb", text("123"), of(schema.LogicalJSON), `123`},
		{"jsonb", text(`{"a":1,"a":2}`), of(schema.LogicalJSON), "-> json"},
		{"jsonb", text(`"\u0000"`), of(schema.LogicalJSON), "-> json"},
		{"point", fromJSON(`{"x":1,"y":2,"srid":4326}`), of(schema.LogicalPoint), "-> jsonb"},
	})
	check(t, FromDDL, nil, []sample{
		{"int4", text("007"), nil, "7"},
		{"int4", text("4000000000"), of(schema.LogicalString), "-> bigint"},
		{fmt.Sprint("numeric:", 4<<16+2+modifierHeader), text("10.50"), nil, "10.50"},
		{fmt.Sprint("numeric:", 4<<16+2+modifierHeader), text("10.505"), nil, "-> numeric"},
		{fmt.Sprint("numeric:", 4<<16+2+modifierHeader), value.Int64(100), nil, "-> numeric"},
		{"float4", text("0.1"), nil, "0.1"},
		{"float4", text("16777217.125"), nil, "-> double precision"},
		{"varchar:7", text("four"), nil, "-> text"},
		{"date", text("2024-05-01 12:00:00.0"), nil, "-> timestamp without time zone"},
		{"bool", text("1"), nil, "1"},
		{"jsonb", text("[1]"), nil, "[1]"},
	})
	check(t, Presumed, nil, []sample{
		{"int8", value.Number("10.5"), nil, "-> numeric"},
		{"int8", value.Int64(5), of(schema.LogicalDuration), "5"},
		{"bytea", someUUID, nil, `\\x00112233445566778899aabbccddeeff`},
		{"jsonb", text("123"), nil, "! could be meant"},
		{"jsonb", text("abc"), nil, `"abc"`},
	})
}

func TestTypesOfNewColumns(t *testing.T) {
	for _, s := range []sample{
		{value: value.Null(), want: "text?"},
		{value: value.Int32(1), want: "bigint"},
		{value: value.Number("1.5"), want: "numeric"},
		{value: someUUID, want: "uuid"},
		{value: fromJSON("[1]"), want: "jsonb"},
		{value: value.TimeOfDay(30 * time.Hour), schema: of(schema.LogicalTime), want: "interval"},
		{value: value.Null(), schema: of(schema.LogicalInt32), want: "integer"},
		{value: value.Null(), schema: schema.DecimalOf(10, 2), want: "numeric"},
		{value: value.Null(), schema: bits(16), want: "bit(16)"},
		{value: value.Null(), schema: bits(math.MaxInt32), want: "bit varying"},
		{value: value.Null(), schema: arrayOf(schema.LogicalJSON), want: "jsonb[]"},
		{value: value.Null(), schema: arrayOf(schema.LogicalStruct), want: "jsonb"},
		{value: value.Null(), schema: of(schema.LogicalGeometry), want: "jsonb?"},
	} {
		got, guess := For(s.value, s.schema)
		if guess {
			got += "?"
		}
		if got != s.want {
			t.Errorf("got %s, want %s", got, s.want)
		}
	}
}

// Databases hold these comments.
func TestStoredMarksAreRead(t *testing.T) {
	for comment, want := range map[string]Maker{
		"streamctl chose the type bigint from rows, and widens it as needed.":            FromRows,
		"streamctl chose the type bigint from DDL, and widens it as needed.":             FromDDL,
		"streamctl chose the type bigint from an earlier type, and widens it as needed.": Presumed,
		"streamctl chose the type integer from rows, and widens it as needed.":           User,
		"": User,
	} {
		if got := MakerOf(comment, "bigint"); got != want {
			t.Errorf("%q gives the maker %d, want %d", comment, got, want)
		}
	}
}

func FuzzText(f *testing.F) {
	f.Add("a\\.\n\\N\té")
	unescaper := strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t")
	f.Fuzz(func(t *testing.T, text string) {
		field, err := AppendText(nil, text)
		if storable := utf8.ValidString(text) && !strings.Contains(text, "\x00"); storable != (err == nil) {
			t.Fatalf("%q gave %v", text, err)
		}
		if err == nil && (strings.ContainsAny(string(field), "\t\r\n") || unescaper.Replace(string(field)) != text) {
			t.Fatalf("%q became %q", text, field)
		}
	})
}

// FuzzRewriting checks that what is written for a string is written the same when it is read again.
func FuzzRewriting(f *testing.F) {
	for _, seed := range []string{"Wed, 1 May 2024 10:00 PM +0530 BC", "10:00:00.5+02", `{"a\"" , b\ ,NULL}`, `["2024-05-01",)`, "P1Y2MT3S", "1e3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		for _, name := range []string{"timestamp", "timestamptz", "timetz", "text[]", "daterange", "interval:589823", "money"} {
			if first := outcome(text(given), nil, column(name, User)); !strings.HasPrefix(first, "! ") && !strings.Contains(first, `\`) {
				if again := outcome(text(first), nil, column(name, User)); again != first && !strings.HasPrefix(again, "! ") {
					t.Errorf("for %s, %q became %q, and then %q", name, given, first, again)
				}
			}
		}
	})
}

// FuzzPlainTimes checks the short cut against the parser, which alone knows the calendar.
func FuzzPlainTimes(f *testing.F) {
	for _, seed := range []string{"2024-05-01", "2024-05-01T23:59:59.123456Z", "2024-05-01 24:00:00", "2024-05-01 10:00:00.1234567", "2024-05-01 10:00:00.Z", "2024-05-01 10:00:00+05"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		for _, name := range []string{"date", "timestamp", "timestamptz"} {
			if c := column(name, FromRows); c.TakesAsIs(given) {
				v, ok := value.ParseTime(given[:5] + "01-01" + given[10:])
				if !ok || timeClass(v.Kind()) != c.Class || v.Time().Nanosecond()%1000 != 0 {
					t.Errorf("%q passes for a plain %s", given, name)
				}
			}
		}
	})
}

func FuzzOutline(f *testing.F) {
	f.Add([]byte("\x01\x02\x00\x00\x00\x01\x00\x00\x00" + strings.Repeat("\x00", 16)))
	f.Fuzz(func(t *testing.T, wkb []byte) {
		points, isRing := readOutline(wkb)
		if header := len(wkb) - 16*len(points); len(points) > 0 && header != map[bool]int{false: 9, true: 13}[isRing] {
			t.Errorf("%d bytes gave %d points", len(wkb), len(points))
		}
	})
}
