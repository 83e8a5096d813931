package rows

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// A table's schema only ever gains nullable fields, at the end of a record.
// Each method here returns its receiver if there is nothing to add.

var (
	errTooWide = fmt.Errorf("the table would have more than the limit of %d columns; remove fields with map, or declare a map in schema", maxColumns)
	avroName   = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// CheckName says why a field cannot be a column.
func CheckName(name string) error {
	switch {
	case !avroName.MatchString(name):
		return errors.New("a column's name has only letters, digits and _, and starts with no digit; rename the field with map")
	case strings.HasPrefix(strings.ToLower(name), "_hoodie_"):
		return errors.New("names that start with _hoodie_ are Hudi's own; rename the field with map")
	default:
		return nil
	}
}

// withField sets the type of a field, which it adds if need be.
func (t *Type) withField(name string, member *Type) (*Type, error) {
	if i, found := t.place[name]; found {
		if t.fields[i].Type == member {
			return t, nil
		}
		fields := slices.Clone(t.fields)
		fields[i].Type = member
		return t.withFields(fields), nil
	}
	if err := CheckName(name); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(t.fields, func(f field) bool { return strings.EqualFold(f.name, name) }); i >= 0 {
		return nil, fmt.Errorf("readers cannot tell it from the column %q; rename it with map", t.fields[i].name)
	}
	if len(t.fields) >= maxColumns {
		return nil, errTooWide
	}
	return t.withFields(append(slices.Clone(t.fields), field{name: name, Type: member})), nil
}

func (t *Type) member(name string) *Type {
	if i, found := t.place[name]; found {
		return t.fields[i].Type
	}
	return nil
}

func withinLimit(t *Type, err error) (*Type, error) {
	if err == nil && t.columns() > maxColumns {
		return nil, errTooWide
	}
	return t, err
}

// Adopt adds the fields of a declared schema. It fails if that gives a column another type.
func (t *Type) Adopt(declared *Type) (*Type, error) { return withinLimit(t.merge(declared, true)) }

// Describe adds the fields of a record's schema. A column keeps its type
// even if s has another, and takes those values that it can hold.
func (t *Type) Describe(s *schema.Schema) (*Type, error) {
	wanted, err := fromConnect(s, 0)
	if wanted == nil {
		return t, err
	}
	return withinLimit(t.merge(wanted, false))
}

// merge takes a nil t for a field that is new.
func (t *Type) merge(wanted *Type, strict bool) (*Type, error) {
	if t == nil {
		t = wanted.withFields(nil).withItems(nil)
	}
	switch {
	case !t.sameAs(wanted) && strict:
		return nil, fmt.Errorf("the column is %s, and cannot become %s", t.label(), wanted.label())
	case !t.sameAs(wanted):
		return t, nil
	case wanted.items != nil:
		items, err := t.items.merge(wanted.items, strict)
		return t.withItems(items), err
	}
	hasRows := len(t.fields) > 0
	for _, f := range wanted.fields {
		had := t.member(f.name)
		if had == nil && hasRows && !f.nullable {
			return nil, inField(f.name, errors.New("a new column must be nullable, since earlier rows lack it"))
		}
		member, err := had.merge(f.Type, strict)
		if err == nil {
			t, err = t.withField(f.name, member)
		}
		if err != nil {
			return nil, inField(f.name, err)
		}
	}
	return t, nil
}

// sameAs compares what two types hold, leaving aside the types within them.
func (t *Type) sameAs(other *Type) bool {
	isText := func(k Kind) bool { return k == String || k == Enum }
	return t.label() == other.label() || isText(t.kind) && isText(other.kind)
}

// Infer adds the fields that a row has values for.
func (t *Type) Infer(row value.Value) (*Type, error) { return withinLimit(t.widen(row, 0)) }

// widen takes, and gives, nil for a type that no value has shown yet.
func (t *Type) widen(v value.Value, depth int) (_ *Type, err error) {
	switch kind := v.Kind(); {
	case untyped(v):
		return t, nil
	case depth > maxDepth:
		return nil, errTooDeep
	case t != nil:
	case kind == value.KindObject:
		t = nullable(Record, "")
	case kind == value.KindArray:
		t = nullable(Array, "")
	default:
		return inferScalar(v)
	}
	switch {
	case t.kind == Record && v.Kind() == value.KindObject:
		return t.widenFields(v, depth)
	case t.kind == Array && v.Kind() == value.KindArray, t.kind == Map && v.Kind() == value.KindObject:
		items := t.items
		for _, item := range v.Fields() {
			if items, err = items.widen(item, depth+1); err != nil {
				return nil, err
			}
		}
		return t.withItems(items), nil
	default:
		return t, nil
	}
}

func (t *Type) widenFields(object value.Value, depth int) (*Type, error) {
	for name, v := range object.Fields() {
		member, err := t.member(name).widen(v, depth+1)
		if member != nil {
			t, err = t.withField(name, member)
		}
		if err != nil {
			return nil, inField(name, err)
		}
	}
	return t, nil
}

// untyped reports whether v holds nothing but nulls, empty arrays and empty objects.
func untyped(v value.Value) bool {
	if v.Kind() != value.KindObject && v.Kind() != value.KindArray {
		return v.Kind() == value.KindNull
	}
	for _, inner := range v.Fields() {
		if !untyped(inner) {
			return false
		}
	}
	return true
}

// Extends says why rows of an older type are not rows of t, or returns nil.
func (t *Type) Extends(older *Type) error {
	switch {
	case t.kind != older.kind || t.label() != older.label() || t.size != older.size || !slices.Equal(t.symbols, older.symbols):
		return fmt.Errorf("it was %s, and cannot become %s", older.label(), t.label())
	case older.nullable && !t.nullable:
		return errors.New("it was nullable")
	case t.items != nil:
		return t.items.Extends(older.items)
	}
	for i, f := range older.fields {
		if i >= len(t.fields) || t.fields[i].name != f.name {
			return inField(f.name, errors.New("it was dropped or moved"))
		}
		if err := t.fields[i].Extends(f.Type); err != nil {
			return inField(f.name, err)
		}
	}
	for _, f := range t.fields[len(older.fields):] {
		if !f.nullable {
			return inField(f.name, errors.New("it is new, but not nullable"))
		}
	}
	return nil
}
