package rows

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/avro"
	"pgregory.net/rapid"

	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
)

type failer interface {
	Helper()
	Fatal(...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// decode reads a row with a library that shares no code with this package.
func decode(t failer, of *Type, datum []byte) (row map[string]any) {
	text, err := of.Avro()
	must(t, err)
	_, err = avro.MustParse(text).Decode(datum, &row)
	must(t, err)
	return row
}

func drawType(t *rapid.T, depth int) *Type {
	kinds := []Kind{Boolean, Int, Long, Double, String, Record, Array, Map, Array}
	typ := &Type{kind: rapid.SampledFrom(kinds[:len(kinds)-4*(depth/4)]).Draw(t, "kind"), nullable: rapid.Bool().Draw(t, "nullable")}
	switch typ.kind {
	case Record:
		return typ.withFields([]field{{name: "z", Type: drawType(t, depth+1)}, {name: "a", Type: drawType(t, depth+1)}})
	case Array, Map:
		return typ.withItems(drawType(t, depth+1))
	default:
		return typ
	}
}

func drawJSON(t *rapid.T, of *Type) string {
	n := rapid.IntRange(0, 3).Draw(t, "n")
	if n == 3 && of.nullable {
		return "null"
	}
	var parts []string
	for _, f := range of.fields {
		parts = append(parts, fmt.Sprintf("%q:%s", f.name, drawJSON(t, f.Type)))
	}
	for i := 0; i < n && of.items != nil; i++ {
		if parts = append(parts, drawJSON(t, of.items)); of.kind == Map {
			parts[i] = fmt.Sprintf(`"k%d":%s`, i, parts[i])
		}
	}
	inner := strings.Join(parts, ",")
	return map[Kind]string{
		Boolean: fmt.Sprint(n > 1), Int: fmt.Sprint(-n), Long: fmt.Sprint(n << 40), Double: fmt.Sprint(n, ".1"), String: `"` + strings.Repeat("é", n) + `"`,
		Record: "{" + inner + "}", Map: "{" + inner + "}", Array: "[" + inner + "]",
	}[of.kind]
}

// grown adds a field to every record.
func grown(t *Type) *Type {
	if t.items != nil {
		return t.withItems(grown(t.items))
	}
	if t.kind != Record {
		return t
	}
	var fields []field
	for _, f := range t.fields {
		fields = append(fields, field{name: f.name, Type: grown(f.Type)})
	}
	return t.withFields(fields).WithColumns([]string{"added"})
}

func TestRowsSurviveParquetAndNewColumns(t *testing.T) {
	testkit.Check(t, func(t *rapid.T) {
		older := Empty("t").withFields([]field{{name: "v", Type: drawType(t, 0)}, {name: "w", Type: drawType(t, 2)}})
		newer := grown(older)
		must(t, newer.Extends(older))
		var file bytes.Buffer
		var want, got []map[string]any
		w := NewParquetWriter(&file, older.WithMeta(), "", "p", "f")
		for range rapid.IntRange(0, 5).Draw(t, "rows") {
			v := valuetest.JSON(drawJSON(t, older))
			before, err := new(Encoder).Encode(older, v)
			must(t, err)
			after, err := new(Encoder).Encode(newer, v)
			must(t, err)
			if upgraded, err := newer.Upgrade(nil, older, before); err != nil || !bytes.Equal(upgraded, after) {
				t.Fatalf("the upgrade is %x, %v, want %x", upgraded, err, after)
			}
			must(t, w.Add(&Row{Data: before}))
			want = append(want, decode(t, newer.WithMeta(), (&Row{Data: after}).Append(nil, "p", "f")))
		}
		must(t, w.Close())
		must(t, ReadParquet(bytes.NewReader(file.Bytes()), int64(file.Len()), newer.WithMeta(), func(datum []byte) error {
			got = append(got, decode(t, newer.WithMeta(), datum))
			return nil
		}))
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("read %v, want %v", got, want)
		}
	})
}

func TestValuesThatWouldChange(t *testing.T) {
	for typ, values := range map[string][]string{
		`"int"`:     {`2147483648`, `1.5`, `"1"`, `true`},
		`"float"`:   {`0.123456789`, `"1"`},
		`"double"`:  {`9007199254740993`, `0.12345678901234567890`, `1e400`},
		`"boolean"`: {`1`, `"true"`},
		`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`: {`100`, `0.001`, `"x"`},
		`{"type":"long","logicalType":"timestamp-micros"}`:                 {`"09:30:12"`, `"+999999-01-01T00:00:00Z"`, `1.5`, `true`},
		`{"type":"int","logicalType":"date"}`:                              {`"2026-05-04T09:30:12Z"`, `"2026-02-30"`},
		`{"type":"array","items":"long"}`:                                  {`[null]`, `{}`, `1`},
		`{"type":"map","values":"long"}`:                                   {`{"a":1,"a":2}`, `[]`},
	} {
		declared, err := Declared(`{"type":"record","name":"r","fields":[{"name":"v","type":` + typ + `}]}`)
		must(t, err)
		for _, v := range values {
			if _, err := new(Encoder).Encode(declared, valuetest.JSON(`{"v":`+v+`}`)); err == nil || !strings.Contains(err.Error(), `field "v`) {
				t.Errorf("%s as %s gives the error %v", v, typ, err)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	var wide value.Builder
	wide.BeginObject("")
	for i := range maxColumns + 1 {
		wide.AddInt64(fmt.Sprint("c", i), 1)
	}
	for _, row := range []value.Value{wide.Finish(), valuetest.JSON(strings.Repeat(`{"a":`, 40) + "1" + strings.Repeat("}", 40))} {
		if _, err := new(Growth).Cover(Empty("t"), row); err == nil || !strings.Contains(err.Error(), "the limit of") {
			t.Errorf("got the error %v", err)
		}
	}
	if _, err := Parse(`{"type":"record","name":"r","fields":[{"name":"next","type":["null","r"]}]}`); err == nil {
		t.Error("a recursive schema was taken")
	}
}

// Rows that Upgrade lets through come from another writer's logs, and go on to Parquet.
func FuzzDatum(f *testing.F) {
	row := valuetest.JSON(`{"a":[{"b":"x","c":[1.5]},null],"d":true}`)
	of, err := new(Growth).Cover(Empty("t"), row)
	must(f, err)
	seed, err := new(Encoder).Encode(of, row)
	must(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if upgraded, err := of.Upgrade(nil, of, data); err == nil {
			w := NewParquetWriter(io.Discard, of.WithMeta(), "", "p", "f")
			must(t, w.Add(&Row{Data: upgraded}))
			must(t, w.Close())
		}
	})
}

// Schemas come from the pipeline, a registry, and other writers' commits.
func FuzzParse(f *testing.F) {
	f.Add(`{"type":"record","name":"a.r","fields":[{"name":"n","type":["null",{"type":"array","items":{"type":"record","name":"s","fields":[{"name":"d","type":{"type":"int","logicalType":"date"}}]}}]},{"name":"m","type":{"type":"map","values":"s"}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := Parse(text)
		if err != nil {
			return
		}
		if written, err := parsed.Avro(); err == nil {
			_, err = Parse(written)
			must(t, err)
		}
	})
}

// Two texts get one spelling only if they are one value, whatever style a table's own texts have taught.
func FuzzRespell(f *testing.F) {
	f.Add("2026-05-04 12:00:00.120+02:00", "1777888800000000")
	f.Add("1.50", "-3e2")
	f.Add("20000", "09:30:12.5")
	money, err := decimal(9, 2)
	must(f, err)
	columns := []*Type{money, nullable(Int, logicalDate), nullable(Long, logicalTimestamp), nullable(Int, "time-millis")}
	f.Fuzz(func(t *testing.T, sample, text string) {
		for _, column := range columns {
			styled := column.Respell(text, column.StyleOf([]string{sample}))
			if plain := (Style{Count: true}); column.Respell(styled, plain) != column.Respell(text, plain) {
				t.Errorf("as %s, %q is spelled %q after %q", column.label(), text, styled, sample)
			}
		}
	})
}
