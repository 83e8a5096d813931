package patch_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"streamctl/engine/patch"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
)

// steps reads lines of an operation, a path and a value.
func steps(lines ...string) []patch.Step {
	var all []patch.Step
	for _, line := range lines {
		words := append(strings.Fields(line), "")
		all = append(all, patch.Step{Op: patch.Op(words[0]), Path: words[1], Value: valuetest.JSON(words[2])})
	}
	return all
}

func TestApply(t *testing.T) {
	row := valuetest.JSON(`{"a":1,"x/~":2,"list":[1,2]}`)
	for step, want := range map[string]string{
		"set /a 5":              `{"a":5,"x/~":2,"list":[1,2]}`,
		"add /a 5":              `{"x/~":2,"list":[1,2],"a":5}`,
		"remove /x~1~0":         `{"a":1,"list":[1,2]}`,
		"remove /list/0":        `{"a":1,"x/~":2,"list":[null,2]}`,
		"set /list/3 5":         `{"a":1,"x/~":2,"list":[1,2,null,5]}`,
		"resize /list 1":        `{"a":1,"x/~":2,"list":[1]}`,
		"put /b/0/c 5":          `{"a":1,"x/~":2,"list":[1,2],"b":{"0":{"c":5}}}`,
		"set /b/c 5":            `cannot set /b/c: the row has no "b" there`,
		"set /a/c 5":            `cannot set /a/c: the row has no object or array there`,
		"set /list/c 5":         `cannot set /list/c: the row has an array there, and "c" is no index`,
		"resize /a 1":           `cannot resize /a: the row has no array there`,
		"set /list/999999999 5": `cannot set /list/999999999: an array cannot be padded to 1000000000 items`,
	} {
		after, err := patch.Apply(row, steps(step))
		got := valuetest.Text(after)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gives %s, want %s", step, got, want)
		}
	}
}

func TestCompactKeepsOneStepPerField(t *testing.T) {
	var many []string
	for i := range 1000 {
		many = append(many, fmt.Sprint("set /n ", i), fmt.Sprint("set /list/1 ", i), "remove /flag", "add /flag {}", fmt.Sprint("add /flag/x ", i))
	}
	if got, want := patch.Compact(steps(many...)), steps("set /n 999", "set /list/1 999", "add /flag {}", "add /flag/x 999"); !slices.Equal(got, want) {
		t.Errorf("got %s", valuetest.Text(patch.Encode(got)))
	}
}

func TestCompactChangesNoResult(t *testing.T) {
	first := valuetest.JSON(`{"a":{"a":1,"0":[1]},"0":[{"a":1},2],"b":3}`)
	testkit.Check(t, func(t *rapid.T) {
		row := first
		var applied []patch.Step
		for range 60 {
			step := patch.Step{
				Op:    rapid.SampledFrom([]patch.Op{patch.Set, patch.Put, patch.Add, patch.Remove, patch.Resize}).Draw(t, "op"),
				Path:  "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "0", "b", "2"}), 1, 3).Draw(t, "path"), "/"),
				Value: valuetest.JSON(rapid.SampledFrom([]string{strconv.Itoa(len(applied)), `{}`, `[]`, `{"a":[1]}`}).Draw(t, "value")),
			}
			if step.Op == patch.Resize {
				step.Value = value.Int64(rapid.Int64Range(0, 3).Draw(t, "length"))
			}
			next, err := patch.Apply(row, []patch.Step{step})
			// Sources use set only on what exists, or on an item of an array.
			_, missingErr := patch.Apply(row, []patch.Step{{Op: patch.Add, Path: step.Path, Value: step.Value}})
			newField := missingErr == nil && !exists(row, step.Path)
			if err == nil && (step.Op != patch.Set || !newField) {
				row, applied = next, append(applied, step)
			}
		}
		compact := patch.Compact(slices.Clone(applied))
		if got, err := patch.Apply(first, compact); err != nil || got != row {
			t.Fatalf("%s\nbecame %s\nwhich gives %s, %v; want %s", valuetest.Text(patch.Encode(applied)), valuetest.Text(patch.Encode(compact)), valuetest.Text(got), err, valuetest.Text(row))
		}
	})
}

func exists(row value.Value, path string) bool {
	for _, name := range strings.Split(path, "/")[1:] {
		row = row.Get(name)
	}
	return !row.Missing()
}

func FuzzSteps(f *testing.F) {
	f.Add(`[{"op":"put","path":"/a/1/b","value":1},{"op":"resize","path":"/a","value":0},{"op":"remove","path":"/a"}]`)
	f.Fuzz(func(t *testing.T, text string) {
		encoded, err := new(jsonvalue.Parser).Parse(text)
		if err != nil {
			return
		}
		decoded, err := patch.AppendSteps(nil, encoded)
		if err != nil {
			return
		}
		if row, err := patch.Apply(valuetest.JSON(`{"a":[1]}`), patch.Compact(decoded)); err == nil && row.Kind() != value.KindObject {
			t.Fatalf("the row became %s", valuetest.Text(row))
		}
	})
}
