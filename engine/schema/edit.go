package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"streamctl/engine/value"
)

// withItems returns s with another type for the items of an array or the values of a map.
func withItems(s, items *Schema) *Schema {
	if items == s.Items || items == s.Values {
		return s
	}
	if s = reshaped(s); s.Type == Map {
		s.Values = items
	} else {
		s.Items = items
	}
	return s
}

// reshaped returns a copy without the default, which has the old shape.
func reshaped(s *Schema) *Schema {
	changed := *s
	changed.Default = value.Value{}
	return &changed
}

// fieldEditor changes the fields of a struct, which it copies at the first change.
type fieldEditor struct {
	original *Schema
	fields   []Field
	copied   bool
	// next is where the next field is expected. places is made once searches have taken more steps than it costs.
	next, steps int
	places      map[string]int
}

// find returns the place of a field, or the place that it would get.
func (e *fieldEditor) find(name string) int {
	const freeSteps = 64
	if e.places == nil && e.steps > freeSteps+8*len(e.fields) {
		e.places = make(map[string]int, len(e.fields))
		for i, f := range e.fields {
			e.places[f.Name] = i
		}
	}
	if e.places != nil {
		if at, found := e.places[name]; found {
			return at
		}
		return len(e.fields)
	}
	for i := range e.fields {
		e.steps++
		if at := (e.next + i) % len(e.fields); e.fields[at].Name == name {
			return at
		}
	}
	return len(e.fields)
}

func (e *fieldEditor) schemaAt(at int) *Schema {
	if at == len(e.fields) {
		return nil
	}
	return e.fields[at].Schema
}

func (e *fieldEditor) set(at int, name string, s *Schema) {
	e.next = at + 1
	if s == e.schemaAt(at) {
		return
	}
	if !e.copied {
		e.fields, e.copied = slices.Clone(e.fields), true
	}
	if at < len(e.fields) {
		e.fields[at].Schema = s
		return
	}
	// A name shares memory with the whole row that it came from.
	e.fields = append(e.fields, Field{strings.Clone(name), s})
	if e.places != nil {
		e.places[name] = at
	}
}

func (e *fieldEditor) finish() *Schema {
	if !e.copied {
		return e.original
	}
	s := reshaped(e.original)
	s.Fields = e.fields
	return s
}

// Translate returns s with each part that is no plain array, map or struct replaced by what table gives for it.
// It is how a format applies its table of types. The result is s itself if table changes nothing.
func Translate(s *Schema, table func(*Schema) (*Schema, error)) (*Schema, error) {
	switch s.Logical() {
	case LogicalStruct:
		fields := fieldEditor{original: s, fields: s.Fields}
		for at, f := range s.Fields {
			member, err := Translate(f.Schema, table)
			if err != nil {
				return nil, fmt.Errorf("field %q: %w", f.Name, err)
			}
			fields.set(at, f.Name, member)
		}
		return fields.finish(), nil
	case LogicalArray, LogicalMap:
		items, err := Translate(cmp.Or(s.Items, s.Values), table)
		if err != nil {
			return nil, err
		}
		return withItems(s, items), nil
	default:
		return table(s)
	}
}
