package expression_test

import (
	"fmt"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
	"streamctl/operators/internal/expression"
)

// long has an array, an object and a text of n parts each, which start at first.
func long(first, n int) *engine.Record {
	var items, fields []string
	for i := first; i < first+n; i++ {
		items, fields = append(items, fmt.Sprint(i)), append(fields, fmt.Sprintf(`"f%d":%[1]d`, i))
	}
	a := strings.Join(items, ",")
	return &engine.Record{Value: valuetest.JSON(fmt.Sprintf(`{"a":[%s],"o":{%s},"s":%[1]q,"rows":[{"a":[%[1]s]},{"a":[7]}]}`, a, strings.Join(fields, ",")))}
}

// With work in the square of the size, each of these would take many minutes.
func TestLoopsAreLinear(t *testing.T) {
	records := []*engine.Record{long(0, 60_000), long(5, 200)}
	for _, source := range []string{
		`all(0..len(value.a)-1, value.a[#] == value.a[0] + #)`,
		`let a = value.a; all(0..len(a)-1, a[#] == a[0] + # && # < len(a))`,
		`all(value.a, # <= max(value.a) && # in value.a && -1 - # not in value.a)`,
		`all(keys(value.o), # in value.o && # == "f" + string(value.o[#]))`,
		`all(0..len(value.a)-1, split(value.s, ",")[#] == string(value.a[#]))`,
		`count(0..len(value.s)-1, value.s[#:#+1] == ",") == len(value.a) - 1`,
		`map(value.rows, let row = #; count(0..len(row.a)-1, row.a[#] >= 0 && # < len(row.a))) == [len(value.a), 1]`,
		`count(value.a, # > len(filter(value.a, # < 0)) - 1) == len(value.a)`,
		`all(value.a, # >= 0 || value.absent + 1 > 0) && all(value.a, value.absent?.Year() == nil)`,
	} {
		e, err := expression.CompileCondition(source)
		testkit.Must(t, err)
		for _, r := range records {
			if matches, err := e.Matches(r); !matches || err != nil {
				t.Errorf("%s gives %v, %v", source, matches, err)
			}
		}
	}
}

func TestResultsHaveALimit(t *testing.T) {
	r := long(0, 60_000)
	for _, source := range []string{
		`map(value.a, value.s)`, `join(map(value.a, value.s))`, `replace(value.s, ",", value.s)`, `reduce(value.a, #acc + #acc, value.s)`,
	} {
		e, err := expression.Compile(source)
		testkit.Must(t, err)
		_, err = e.Value(r)
		testkit.WantError(t, err, "limit of 128 MiB")
	}
}
