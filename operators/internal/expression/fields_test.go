package expression_test

import (
	"strings"
	"testing"

	"streamctl/engine/value/valuetest"
	"streamctl/operators/internal/expression"
)

func compile(t *testing.T, source string) *expression.Expression {
	t.Helper()
	e, err := expression.Compile(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return e
}

func TestFields(t *testing.T) {
	row := valuetest.JSON(`{"a":1,"b":null}`)
	for source, want := range map[string]struct {
		fields string
		whole  bool
		inRow  bool
	}{
		`before.x == key.y`:                          {"", false, true},
		`(value.b?.c ?? 0) < value["a"] < 2`:         {"a b", false, true},
		`"y" not in value || value?.x[0]`:            {"x y", false, false},
		`any(value.list, # == value.a)`:              {"a list", false, false},
		`value[value.a]`:                             {"a", true, false},
		`let row = value; row.a == len(keys(value))`: {"", true, false},
	} {
		e := compile(t, source)
		fields, whole := e.Fields()
		inRow := e.HasItsFields(row)
		if strings.Join(fields, " ") != want.fields || whole != want.whole || inRow != want.inRow {
			t.Errorf("%s: got %q, %v, %v; want %+v", source, fields, whole, inRow, want)
		}
	}
}
