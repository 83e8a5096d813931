package mapping_test

import (
	"reflect"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value/valuetest"
)

func structOf(namesAndSchemas ...any) *schema.Schema {
	s := &schema.Schema{Type: schema.Struct}
	for i := 0; i < len(namesAndSchemas); i += 2 {
		name, _ := namesAndSchemas[i].(string)
		field, _ := namesAndSchemas[i+1].(*schema.Schema)
		s.Fields = append(s.Fields, schema.Field{Name: name, Schema: field})
	}
	return s
}

// spell writes a struct as {name type, ...}, with a ? after what is optional.
func spell(s *schema.Schema) string {
	text := s.Label()
	switch s.Logical() {
	case schema.LogicalStruct:
		var fields []string
		for _, f := range s.Fields {
			fields = append(fields, f.Name+" "+spell(f.Schema))
		}
		text = "{" + strings.Join(fields, ", ") + "}"
	case schema.LogicalArray:
		text = "[" + spell(s.Items) + "]"
	default:
	}
	if s != nil && s.Optional {
		return text + "?"
	}
	return text
}

func typedRecord() engine.Record {
	short, text := &schema.Schema{Type: schema.Int16}, &schema.Schema{Type: schema.String}
	maybe := structOf("k", text)
	maybe.Optional = true
	r := valuetest.Record(`insert {"id":1} {"id":1,"m":9.90,"u":{"p":"a","q":"b"},"o":null,"l":[{"p":"a","n":1}]}`)
	r.KeySchema = structOf("id", short)
	r.Schema = structOf("id", short, "m", schema.DecimalOf(10, 2), "u", structOf("p", text, "q", text), "o", maybe,
		"l", &schema.Schema{Type: schema.Array, Items: structOf("p", text, "n", short)})
	return r
}

func TestSchemas(t *testing.T) {
	for config, want := range map[string]string{
		`{remove: [u.p, l.p, o], rename: {id: n}, set: {c: value.id, t: upper(table)}}`:  `{n int16, m decimal(10,2)?, u {q string}, l [{n int16}], c int16, t string}`,
		`{remove: [u, o, l], set: {c: value.id * 2, d: value.m * value.id, k: key.id}}`:  `{id int16, m decimal(10,2)?, c int64?, d decimal?, k int16?}`,
		`{remove: [m, l], rename: {u.p: p, u.q: u.r, o.k: k, id: x.id}}`:                 `{u {r string}, o {}?, p string, k string?, x {id int16}?}`,
		`{remove: [m, l], set: {u.n: 1, o.n: 1}}`:                                        `{id int16, u {p string, q string, n int64}, o {k string?, n int64}?}`,
		`{remove: [u, o, l], set: {m: fromJSON("1"), c: value.absent}}`:                  `{id int16}`,
		`{remove: [o, l], cast: {id: string, m: "decimal(5,1)", u.x: date, u.p.y: int}}`: `{id string?, m decimal(5,1)?, u {p string, q string}}`,
	} {
		r := typedRecord()
		out := valuetest.Process(t, open(t, config), r, r)
		if len(out.Records) != 2 {
			t.Fatalf("%s: rejected %v", config, out.Rejected)
		}
		first := out.Records[0]
		if got := spell(first.Schema); got != want {
			t.Errorf("%s: the schema is\n%s, want\n%s", config, got, want)
		}
		if key := first.KeySchema.Fields[0]; first.Key.Get(key.Name).Missing() || key.Schema.Type != schema.Int16 {
			t.Errorf("%s: the key's schema is %s", config, spell(first.KeySchema))
		}
		if first.Schema != out.Records[1].Schema || !reflect.DeepEqual(r.Schema, typedRecord().Schema) {
			t.Errorf("%s: the schema is not shared, or the incoming one was changed", config)
		}
	}
}

func TestARowWithoutASchemaGetsOneOnlyForItsCasts(t *testing.T) {
	for config, want := range map[string]string{
		`set: {c: 1}`:                   `unknown`,
		`cast: {absent: int, b.c: int}`: `unknown`,
		`cast: {x.y: int}`:              `{x.y int64?}`,
		`{set: {c: 1}, cast: {a: "decimal(10,2)", o.j: json}}`: `{a decimal(10,2)?, o {j json?}?}`,
	} {
		got := valuetest.Process(t, open(t, config), valuetest.Record(`insert 1 {"a":null,"b":1,"o":{"j":[]},"x.y":"1"}`)).Records
		if spell(got[0].Schema) != want {
			t.Errorf("%s: the schema is %s, want %s", config, spell(got[0].Schema), want)
		}
	}
}

func TestATypedIntegerDoesNotOverflow(t *testing.T) {
	const sum, exact = `value.id + 9223372036854775807`, `insert {"id":1} {"c":9223372036854775808}`
	for steps, want := range map[string]string{
		`set: {c: ` + sum + `}`:                             `rejected: does not fit a 64-bit integer`,
		`set: {c: "[{a: ` + sum + `}]"}`:                    `rejected: does not fit a 64-bit integer`,
		`set: {c: decimal(` + sum + `)}`:                    exact,
		`set: {c: ` + sum + `}, cast: {c: "decimal(20,0)"}`: exact,
	} {
		valuetest.WantOutput(t, valuetest.Process(t, open(t, `{remove: [id, m, u, o, l], `+steps+`}`), typedRecord()), want)
	}
}

func TestASchemaShowsThatTheRowBeforeIsWhole(t *testing.T) {
	whole, keyOnly := typedRecord(), typedRecord()
	whole.Op, whole.Before, whole.Value = engine.OpDelete, whole.Value, valuetest.JSON("")
	keyOnly.Op, keyOnly.Before, keyOnly.Value = engine.OpDelete, keyOnly.Key, valuetest.JSON("")
	valuetest.WantOutput(t, valuetest.Process(t, open(t, `{remove: [m, u, o, l], set: {n: len(value)}}`), whole, keyOnly), `
		delete {"id":1} - {"id":1,"n":5}
		delete {"id":1} - {"id":1}`)
}

func TestMapsInASchema(t *testing.T) {
	text := &schema.Schema{Type: schema.String}
	for config, want := range map[string]string{
		`set: {tags.env: '"prod"'}`: `{tags map}`,
		`set: {tags.n: 1}`:          `{tags {n int64}?}`,
		`rename: {tags.a: a}`:       `{tags map, a string?}`,
	} {
		r := valuetest.Record(`insert 1 {"tags":{"a":"b"}}`)
		r.Schema = structOf("tags", &schema.Schema{Type: schema.Map, Keys: text, Values: text})
		if got := spell(valuetest.Process(t, open(t, config), r).Records[0].Schema); got != want {
			t.Errorf("%s: the schema is %s, want %s", config, got, want)
		}
	}
}
