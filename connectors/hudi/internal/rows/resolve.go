package rows

import (
	"errors"
	"slices"
)

// Another writer's schema may have changed in any way that Avro allows, so its files are matched to the table's by name.

// Resolves says why the rows of a file cannot be upgraded to t, or returns nil. They lose the fields that t lacks.
func (t *Type) Resolves(stored *Type) error {
	switch {
	case stored.nullable && !t.nullable, t.kind != stored.kind:
		return t.Extends(stored)
	case t.kind == Enum:
		return nil
	case t.items != nil:
		return t.items.Resolves(stored.items)
	case t.kind != Record:
		return t.Extends(stored)
	}
	for _, f := range t.fields {
		var err error
		if had := stored.member(f.name); had != nil {
			err = f.Resolves(had)
		} else if !f.nullable && f.fallback == nil {
			err = errors.New("the file lacks it, and it has no default")
		}
		if err != nil {
			return inField(f.name, err)
		}
	}
	return nil
}

// Keeping returns t with room for what only a file has: the fields that have since been dropped, and nulls that are no longer allowed.
func (t *Type) Keeping(stored *Type) *Type {
	if stored.nullable {
		t = t.orNull()
	}
	switch {
	case t.kind != stored.kind:
		return t
	case t.items != nil:
		return t.withItems(t.items.Keeping(stored.items))
	}
	fields := slices.Clone(t.fields)
	for _, f := range stored.fields {
		if i, found := t.place[f.name]; found {
			fields[i].Type = fields[i].Keeping(f.Type)
		} else {
			fields = append(fields, field{name: f.name, Type: f.orNull()})
		}
	}
	if slices.Equal(fields, t.fields) {
		return t
	}
	return t.withFields(fields)
}

func (t *Type) orNull() *Type {
	if t.nullable {
		return t
	}
	optional := *t
	optional.nullable, optional.nullLast = true, true // A default must be of the first branch.
	return &optional
}
