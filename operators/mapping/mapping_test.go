package mapping_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/acceptance"
	"streamctl/internal/config/configtest"
	"streamctl/internal/proptest"
	"streamctl/internal/valuetest"
	"streamctl/operators/mapping"
)

func open(t *testing.T, config string) engine.Processor {
	p, err := configtest.Node(t, mapping.Operator, config).Open(t.Context(), acceptance.Task(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestMapping(t *testing.T) {
	deep := strings.Repeat(`{"a":`, value.MaxDepth) + "1" + strings.Repeat("}", value.MaxDepth)
	for name, c := range map[string]struct{ config, in, want string }{
		"file order":      {`set: {z: 1, a: value.a + 1, m: value.a, c: nil}`, `insert 1 {"a":1,"b":2.50}`, `insert 1 {"a":2,"b":2.50,"z":1,"m":1,"c":null}`},
		"set nested":      {`set: {a.b: 1, n.b: 2, x.y.z: 3}`, `insert 1 {"a":{"c":0},"n":null}`, `insert 1 {"a":{"c":0,"b":1},"n":{"b":2},"x":{"y":{"z":3}}}`},
		"set missing":     {`set: {a: value.x, b.c: value.x}`, `insert 1 {"a":1}`, `insert 1 {}`},
		"set in a scalar": {`set: {a.b: 1}`, `insert 1 {"a":1}`, `rejected: "a" is not an object`},
		"set repeated":    {`set: {a: 0}`, `insert 1 {"a":1,"b":2,"a":3}`, `insert 1 {"a":0,"b":2}`},
		"set fails":       {`set: {b: value.a * 2}`, `insert 1 {"a":"x"}`, `rejected: cannot set "b": cannot multiply text`},
		"too deep":        {`set: {b: value}`, `insert 1 ` + deep, `rejected: nested deeper`},
		"remove":          {`remove: [a.p, x]`, `insert 1 {"a":[{"p":1,"q":2},3],"a.p":1,"x":1,"x":2}`, `insert 1 {"a":[{"q":2},3]}`},
		"rename":          {`rename: {a: b, b: a, x: y}`, `insert 1 {"a":1,"c":3,"b":2}`, `insert 1 {"b":1,"c":3,"a":2}`},
		"move":            {`rename: {a.b: b, c: c.d}`, `insert 1 {"a":{"b":1},"c":2}`, `insert 1 {"a":{},"b":1,"c":{"d":2}}`},
		"rename collides": {`rename: {a: b}`, `insert 1 {"a":1,"b":null}`, `rejected: which exists`},
		"rename replaces": {`{rename: {a: b}, remove: b}`, `insert 1 {"a":1,"b":2}`, `insert 1 {"b":1}`},
		"rename in array": {`rename: {a.b: a.c}`, `insert 1 {"a":[{"b":1}]}`, `rejected: is an array`},
		"rename key":      {`rename: {id: n}`, "insert {\"id\":1} {\"id\":1}\ndelete {\"id\":1}", "insert {\"n\":1} {\"n\":1}\ndelete {\"n\":1}"},
		"no value":        {`set: {a: 1}`, "delete 1\nappend 1\nappend 1 null\ntruncate\nddl - {}", "delete 1\nappend 1\nappend 1 null\ntruncate\nddl - {}"},
		"no object":       {`remove: a`, `append - [1]`, `rejected: not an object`},
		"patch":           {`remove: a`, `patch 1 []`, `rejected: materialize`},
		"before":          {`{remove: p, set: {b: value.a * 2, o: op}}`, `update 1 {"a":2,"p":1} {"a":1,"p":1}`, `update 1 {"a":2,"b":4,"o":"update"} {"a":1,"b":2}`},
		"before a delete": {`{remove: p, rename: {a: b}}`, `delete 1 - {"a":1,"p":1}`, `delete 1 - {"b":1}`},
		"mask that fails": {`set: {p: value.salt + value.p}`, `delete 1 - {"p":"secret"}`, `delete 1 - {}`},
	} {
		t.Run(name, func(t *testing.T) {
			valuetest.WantOutput(t, valuetest.Process(t, open(t, c.config), valuetest.Records(c.in)...), c.want)
		})
	}
}

func TestProblems(t *testing.T) {
	for config, want := range map[string]string{
		`{}`:                               `at least one`,
		`set: {a.b: vaule.a}`:              `1:12: set.a.b: unknown name "vaule"`,
		`remove: [a, b..c]`:                `1:13: remove.1: write a field's name`,
		`rename: {a: c, b: c}`:             `collides`,
		`rename: {a: c, a.b: d}`:           `overlaps`,
		`{rename: {a: b}, remove: a}`:      `removed before`,
		`{rename: {a: b}, remove: b.p}`:    `write "a.p"`,
		`{rename: {a: b}, set: {b: 1}}`:    `overwrite`,
		`{set: {b: value.a}, remove: b.p}`: `second map`,
	} {
		if got := configtest.Problems(mapping.Operator, config); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s: problems = %q, want one with %s", config, got, want)
		}
	}
}

func TestSchemas(t *testing.T) {
	short, text := &schema.Schema{Type: schema.Int16}, &schema.Schema{Type: schema.String}
	structOf := func(fields ...schema.Field) *schema.Schema {
		return &schema.Schema{Type: schema.Struct, Fields: fields}
	}
	field := func(name string, s *schema.Schema) schema.Field { return schema.Field{Name: name, Schema: s} }
	incoming := func() *schema.Schema {
		return structOf(field("id", short), field("u", structOf(field("p", text), field("q", text))))
	}
	for config, want := range map[string]*schema.Schema{
		`{remove: u.p, rename: {id: n}, set: {c: value.id, t: upper(table)}}`: structOf(
			field("n", short), field("u", structOf(field("q", text))), field("c", short), field("t", text)),
		`{rename: {id: n}, set: {c: value.id * 2}}`: nil,
		`rename: {id: n, u.p: p}`:                   nil,
	} {
		r := valuetest.Record(`insert {"id":1} {"id":1,"u":{"p":"a","q":"b"}}`)
		r.Schema, r.KeySchema = incoming(), structOf(field("id", short))
		got := valuetest.Process(t, open(t, config), r, r).Records
		if !reflect.DeepEqual(got[0].Schema, want) || !reflect.DeepEqual(got[0].KeySchema, structOf(field("n", short))) {
			t.Errorf("%s: schemas = %+v and %+v", config, got[0].Schema, got[0].KeySchema)
		}
		if got[0].Schema != got[1].Schema || !reflect.DeepEqual(r.Schema, incoming()) {
			t.Errorf("%s: the schema is not shared, or the incoming one was changed", config)
		}
	}
}

func TestUntouchedFieldsKeepTheirBytes(t *testing.T) {
	p := open(t, `{remove: f1, rename: {f2: renamed}, set: {copy: value.f0}}`)
	fields := rapid.OneOf(
		rapid.Map(rapid.Int32(), value.Int32), rapid.Map(rapid.Int64(), value.Int64), rapid.Map(rapid.Float64(), value.Double),
		rapid.Map(rapid.Int64(), value.DateTime), rapid.Map(rapid.Int32(), value.Date), rapid.Map(rapid.String(), value.Binary),
		rapid.SampledFrom([]value.Value{value.Null(), value.Number("1.0E+400"), valuetest.Extended(`{"z":[{"$numberDecimal":"1.10"}],"a":{}}`)}),
	)
	proptest.Check(t, func(rt *rapid.T) {
		var in, want value.Builder
		in.BeginObject("")
		want.BeginObject("")
		for _, i := range rapid.SliceOfDistinct(rapid.IntRange(0, 7), rapid.ID).Draw(rt, "names") {
			name, field := fmt.Sprint("f", i), fields.Draw(rt, "field")
			in.Add(name, field)
			if name != "f1" {
				want.Add(strings.Replace(name, "f2", "renamed", 1), field)
			}
		}
		row := in.Finish()
		want.Add("copy", row.Get("f0"))
		got := valuetest.Process(t, p, engine.Record{Op: engine.OpUpdate, Value: row, Before: row}).Records
		if want := want.Finish(); len(got) != 1 || got[0].Value != want || got[0].Before != want {
			rt.Fatalf("got %v, want %v", got, want)
		}
	})
}
