package marklogic

import (
	"bytes"
	"math/big"
	"os"
	"strings"
	"testing"

	fake "streamctl/connectors/marklogic/marklogictest"
	"streamctl/engine"
)

func TestStoredPositionsOfVersion1(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("1", "2", "2", "2", "3")
	for file, constraint := range map[string]string{"position-v1.json": "column: at", "position-v1-tiebreak.json": "column: at, tiebreak: id"} {
		stored, err := os.ReadFile("testdata/" + file)
		must(t, err)
		r := once(t, s.source("constraint: {%s}", constraint), []engine.Split{{ID: splitID, Position: stored}})
		wantKeys(t, r.records, "4", "5")
		if got := r.records[0].Origin.Position; got != 4 || strings.Contains(r.log.String(), "WARN") {
			t.Errorf("%s: the next row has the position %d, and the log is\n%s", file, got, r.log)
		}
	}
}

func TestRestoringAfterAnEdit(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("1", "2")
	from := once(t, s.source("constraint: {column: at, tiebreak: id}"), nil).snapshot()
	wantFailure(t, s.source("constraint: {column: id}"), from, `the checkpoint holds a position in column "at"`, "reset")
	wantFailure(t, s.source("on_error: retry"), from, `position in column "at"`)
	wantFailure(t, s.source("constraint: {column: at}"), from, `tiebreak column "id"`)

	s.add("3")
	r := once(t, s.source("output_format: xml, constraint: {column: shop.orders.at, tiebreak: id}"), from)
	wantKeys(t, r.records, "3")
	r.wantLog(`WARN msg="the query, its database or its format has changed`)

	unconstrained := once(t, s.source(""), nil).snapshot()
	wantKeys(t, once(t, s.source("constraint: {column: at}"), unconstrained).records, "1", "2", "3")
}

func TestPositionsThatCannotBeRead(t *testing.T) {
	for stored, message := range map[string]string{
		`{"version":2,"bound":7}`: "format 2",
		`{"version":1`:            "damaged",
		`{}`:                      "damaged",
		`{"version":1,"bound":{"value":"1"},"emitted":"AAAA"}`: "damaged",
		`{"version":1,"tie":{"value":"1"}}`:                    "damaged",
	} {
		_, err := decodePosition([]byte(stored))
		wantError(t, err, message)
	}
}

func TestACopyOfAPositionStaysAsItWas(t *testing.T) {
	earlier := position{Bound: &bound{Value: "1"}, Emitted: make(digests, 0, 64).with(1)}
	before, err := earlier.encode()
	must(t, err)
	later := earlier
	later.Emitted = later.Emitted.with(2)
	if after, err := earlier.encode(); err != nil || !bytes.Equal(before, after) || later.Emitted.len() != 2 {
		t.Errorf("%s became %s (%v)", before, after, err)
	}
}

func TestBindings(t *testing.T) {
	for b, want := range map[bound]string{
		{"xs:integer", "9007199254740993"}:         "long 9007199254740993",
		{"xs:integer", "18446744073709551615"}:     "unsignedLong 18446744073709551615",
		{"xs:integer", "-18446744073709551615"}:    "decimal -18446744073709551615",
		{"xs:integer", "9.5"}:                      "decimal 9.5",
		{"xs:decimal", "1.0E-7"}:                   "decimal 0.0000001",
		{"xs:double", "1.0E21"}:                    "double 1.0E21",
		{"xs:string", "007"}:                       "string 007",
		{"xs:dateTime", "2024-03-01T09:00:00.50Z"}: "dateTime 2024-03-01T09:00:00.50Z",
	} {
		if typ, text := b.binding(); typ+" "+text != want {
			t.Errorf("%v is bound as %s %s, want %s", b, typ, text, want)
		}
	}
}

func TestComparingBounds(t *testing.T) {
	for _, c := range []struct {
		typ, a, b string
		want      likeness
	}{
		{"xs:decimal", "1.50", "1.5", same},
		{"xs:decimal", "1234567890.123456788", "1234567890.123456789", different},
		{"xs:double", "1e21", "1.0E21", same},
		{"xs:string", "1.50", "1.5", different},
		{"xs:string", "Größe 1", "GROSSE-1", undecided},
		{"xs:dateTime", "2024-03-01T09:00:00+01:00", "2024-03-01T08:00:00.0Z", same},
		{"xs:dateTime", "2024-03-01T09:00:00", "2024-03-01T03:15:00Z", undecided},
		{"xs:dateTime", "2024-03-01T09:00:00", "2024-03-01T09:00:01Z", different},
		{"xs:dateTime", "2024-03-01T24:00:00", "2024-03-02T00:00:00", undecided},
		{"xs:date", "2024-03-01", "2024-03-02", different},
	} {
		if got := (&bound{c.typ, c.a}).compare(&bound{c.typ, c.b}); got != c.want {
			t.Errorf("%s and %s as %s: got %d, want %d", c.a, c.b, c.typ, got, c.want)
		}
	}
}

func FuzzPlainDecimal(f *testing.F) {
	for _, seed := range []string{"0", "-0.00", "+007.50", "1.2345678901234567E9", "12e-5", ".5", "5.", "1e", "null"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plain, valid := plainDecimal(text)
		if !valid {
			return
		}
		want, ok := new(big.Rat).SetString(text)
		if !ok {
			t.Fatalf("%q is no number, but gives %q", text, plain)
		}
		if digits, _ := want.FloatPrec(); plain != want.FloatString(digits) {
			t.Fatalf("%q gives %q, want %q", text, plain, want.FloatString(digits))
		}
	})
}
