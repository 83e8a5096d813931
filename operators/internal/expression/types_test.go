package expression_test

import (
	"fmt"
	"testing"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value/valuetest"
)

// typed is a record with schemas. Its price is a decimal(10,2), and its ratio a double.
var typed = func() engine.Record {
	row := valuetest.Extended(`{"n":{"$numberInt":"3"},"price":{"$numberDecimal":"9.90"},"ratio":{"$numberDouble":"0.5"},"name":"a",
		"at":{"$date":"2024-05-01T10:00:00Z"},"items":[{"p":{"$numberDecimal":"0.125"},"q":{"$numberInt":"2"}}]}`)
	s := schema.Infer(row)
	s.Fields[1].Schema = schema.DecimalOf(10, 2)
	return engine.Record{Value: row, Before: row, Schema: s}
}()

func spell(s *schema.Schema) string {
	if scale, fixed := s.Scale(); fixed && s.Precision() == 0 {
		return fmt.Sprintf("decimal(*,%d)", scale)
	}
	return s.Label()
}

func TestTypes(t *testing.T) {
	for want, sources := range map[string][]string{
		"int32":          {`value.n`, `before?.n`, `value.items[0].q`, `value.n > 1 ? value.n : nil`, `let x = value; x.n`, `{a: value.n}.a`},
		"int64":          {`value.n * 2`, `-value.n % 2`, `value.n ** 2`, `value.n ?? 3000000000`, `len(value.name)`, `round(value.price)`, `sum(value.items, .q)`},
		"decimal(10,2)":  {`value.price`, `max(value.price, before.price)`},
		"decimal(*,2)":   {`value.price * value.n`, `value.price + 0.5`, `abs(value.price)`, `round(value.ratio / 3, 2)`, `1.10`},
		"decimal(*,3)":   {`value.price * 1.5`, `sum(value.items, .p * .q)`, `first(value.items).p`},
		"decimal":        {`value.n / 2`, `value.n ** -0`, `value.price ** 2`, `decimal("1.5")`, `value.price / 2 + 1`},
		"double":         {`value.ratio`, `value.ratio ?? 0`, `float(value.price)`},
		"string":         {`value.name + "x"`, `upper(table)`, `value.name[1:]`, `date(value.at).Format("2006")`, `string(value.n)`},
		"boolean":        {`value.n > 1`, `not (value.name == "a")`, `any(value.items, .q > 1)`},
		"instant":        {`now()`, `date("2024-05-01")`, `value.at + duration("1h")`, `value.at`},
		"array of int64": {`map(value.items, .q + 1)`, `[value.n, 1]`},
		"unknown":        {`value.absent`, `fromJSON("1")`, `value.ratio * 2`, `value.n > 1 ? value.n : "x"`, `reduce(value.items, 1, "")`, `headers.h`, `nil`},
	} {
		for _, source := range sources {
			e := compile(t, source)
			s := e.Type(typed.Schema, nil).Schema
			if got := spell(s); got != want {
				t.Errorf("%s is of type %s, want %s", source, got, want)
			}
			wantHeld(t, source, s)
		}
	}
}

// wantHeld checks that a known type holds what the expression gives for the typed record.
func wantHeld(t *testing.T, source string, s *schema.Schema) {
	t.Helper()
	e := compile(t, source)
	got, err := e.Value(&typed)
	if err != nil || e.Type(typed.Schema, nil).Check(got) != nil || s.Logical() == schema.LogicalUnknown {
		return
	}
	isNull := !got.Present()
	if wide := schema.Cover(s, got); isNull && !s.Optional || len(s.Fields) == 0 && s.Items == nil && wide != s {
		t.Errorf("%s gives %s, which its type %s does not hold", source, valuetest.Text(got), spell(s))
	}
}
