// Package patch defines the value of a patch record: an array of steps such as
// {"op":"set","path":"/address/city","value":"Oslo"}, applied in order.
//
// A path is a JSON Pointer (RFC 6901), so any field name can be addressed. A
// part that is a number indexes an array, and is a plain name in an object.
package patch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamctl/engine/value"
)

// Op is what a step does.
type Op string

// The operations. All but Put need the path's parents to exist.
const (
	// Set replaces a field where it stands, or else adds it at the end. An array is padded with nulls.
	Set Op = "set"
	// Put is Set that creates missing parents as objects.
	Put Op = "put"
	// Add puts a field at the end of its object, removing it from wherever it stood.
	Add Op = "add"
	// Remove removes a field. An item of an array becomes null.
	Remove Op = "remove"
	// Resize cuts an array to the length in Value, or pads it with nulls.
	Resize Op = "resize"
)

// Step is one edit.
type Step struct {
	Op    Op
	Path  string
	Value value.Value
}

var (
	escaper   = strings.NewReplacer("~", "~0", "/", "~1")
	unescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// Join returns the path of a field or item below parent. The row itself has the empty path.
func Join(parent, name string) string { return parent + "/" + escaper.Replace(name) }

// Field returns the name of the top-level field that the step replaces or removes as a whole, if it does.
func (s Step) Field() (name string, whole bool) {
	return unescaper.Replace(s.Path[1:]), s.Op != Resize && !strings.Contains(s.Path[1:], "/")
}

// Encode returns the value of a patch record.
func Encode(steps []Step) value.Value {
	var b value.Builder
	b.BeginArray("")
	for _, step := range steps {
		b.BeginObject("")
		b.AddString("op", string(step.Op))
		b.AddString("path", step.Path)
		b.Add("value", step.Value)
		b.End()
	}
	return b.Finish()
}

// Setting returns the value of a patch record that sets each field of row.
func Setting(row value.Value) value.Value {
	var steps []Step
	for name, field := range row.Fields() {
		steps = append(steps, Step{Set, Join("", name), field})
	}
	return Encode(steps)
}

// AppendSteps appends the steps in the value of a patch record.
func AppendSteps(steps []Step, encoded value.Value) ([]Step, error) {
	if encoded.Kind() != value.KindArray {
		return steps, errors.New("a patch must be an array of steps")
	}
	all := steps
	for index, item := range encoded.Fields() {
		step := Step{Op(item.Get("op").Text()), item.Get("path").Text(), item.Get("value")}
		known := slices.Contains([]Op{Set, Put, Add, Remove, Resize}, step.Op)
		if !known || !strings.HasPrefix(step.Path, "/") || step.Value.Missing() != (step.Op == Remove) {
			return steps, fmt.Errorf("step %s of the patch needs a known op, a path that starts with a slash, and a value unless it removes", index)
		}
		all = append(all, step)
	}
	return all, nil
}
