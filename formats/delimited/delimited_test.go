package delimited

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/formats"
	"streamctl/internal/testkit"
)

var (
	named  = Config{Columns: []string{"a", "b"}}
	csv    = Config{Quote: `"`, NullMarker: Marker{set: true}}
	headed = Config{Quote: `"`, HeaderLine: true}
)

// check takes a want that starts with "!" for part of an error.
func check(t *testing.T, input, got string, err error, want string) {
	t.Helper()
	if part, fails := strings.CutPrefix(want, "!"); fails != (err != nil) || fails && !strings.Contains(err.Error(), part) || !fails && got != want {
		t.Errorf("%q gave %q, %v; want %q", input, got, err, want)
	}
}

type example struct {
	config      Config
	input, want string
}

func TestDecode(t *testing.T) {
	for _, c := range []example{
		{Config{Delimiter: "|"}, "17| 5\" lamp|\r\n", `["17"," 5\" lamp",""]`},
		{named, "007,true", `{"a":"007","b":"true"}`},
		{csv, `,"","a,""b"""`, `[null,"","a,\"b\""]`},
		{headed, "s.v.id,s.v.name\n1,\"x\r\ny\"", `{"s.v.id":"1","s.v.name":"x\r\ny"}`},
		{named, "1,2,3", "!has 3 fields, but columns has 2"},
		{Config{}, "1,2\n3,4", "!another line"},
		{Config{}, "\xff", "!not UTF-8"},
		{csv, `1,"a`, "!field 2: the quote is never closed"},
		{csv, `"a"b`, "!text follows"},
		{headed, "a,b", "!no row"},
		{headed, "a,a\n1,2", "!twice"},
	} {
		d, err := NewDecoder(c.config, formats.Value).Decode(t.Context(), nil, c.input)
		check(t, c.input, valuetest.Text(d.Value), err, c.want)
	}
}

func TestEncode(t *testing.T) {
	for _, c := range []example{
		{named, `{"b":1.50,"a":true}`, "true,1.50"},
		{csv, `[null,"",[1,2]]`, `,"","[1,2]"`},
		{headed, `{"a,":1}`, "\"a,\"\n1"},
		{named, `{"a":1}`, `!lacks the field "b"`},
		{named, `{"a":1,"b":2,"c":3}`, `!"c" is not in columns`},
		{named, `{"a":"x,y","b":2}`, `!field "a": its text runs into the delimiter`},
		{Config{Delimiter: "||"}, `["a|","b"]`, "!runs into the delimiter"},
		{Config{}, `[null]`, "!null_marker"},
		{Config{}, `{"a":1}`, "!names would be lost"},
	} {
		got, err := NewEncoder(c.config, formats.Value).Encode(t.Context(), nil, formats.Datum{Value: valuetest.JSON(c.input)})
		check(t, c.input, got, err, c.want)
	}
}

func TestValidate(t *testing.T) {
	for key, c := range map[string]Config{
		"delimiter": {Delimiter: `\t`}, "quote": {Quote: ","}, "columns": {Columns: []string{"a", "a"}}, "null_marker": {NullMarker: Marker{",", true}},
	} {
		if problems := c.Validate(); len(problems) != 1 || problems[0].Key != key {
			t.Errorf("problems = %v, want one with %s", problems, key)
		}
	}
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	testkit.Check(t, func(r *rapid.T) {
		c := Config{
			Delimiter:  rapid.SampledFrom([]string{",", "\t", "||", "é|é"}).Draw(r, "delimiter"),
			Quote:      rapid.SampledFrom([]string{"", `"`}).Draw(r, "quote"),
			NullMarker: Marker{rapid.SampledFrom([]string{"", "N"}).Draw(r, "null"), true},
		}
		var b value.Builder
		b.BeginArray("")
		texts := rapid.Map(rapid.StringMatching("[N,|é\"\t\r\n]{0,3}"), value.String)
		for _, v := range rapid.SliceOfN(rapid.OneOf(texts, rapid.Just(value.Null())), 1, 4).Draw(r, "row") {
			b.Add("", v)
		}
		row := b.Finish()
		message, err := NewEncoder(c, formats.Value).Encode(t.Context(), nil, formats.Datum{Value: row})
		if err != nil && c.Quote == "" {
			return
		}
		if d, readErr := NewDecoder(c, formats.Value).Decode(t.Context(), nil, message); d.Value != row {
			r.Fatalf("%s became %q (%v), then %s (%v)", valuetest.Text(row), message, err, valuetest.Text(d.Value), readErr)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add("a,b\r\n\"x\"\"\",", true)
	f.Fuzz(func(t *testing.T, message string, header bool) {
		c := csv
		c.HeaderLine = header
		decoder := NewDecoder(c, formats.Value)
		first, err := decoder.Decode(t.Context(), nil, message)
		if err != nil {
			return
		}
		written, err := NewEncoder(c, formats.Value).Encode(t.Context(), nil, first)
		if second, readErr := decoder.Decode(t.Context(), nil, written); err != nil || second != first {
			t.Errorf("written as %q (%v), read as %s (%v)", written, err, valuetest.Text(second.Value), readErr)
		}
	})
}
