package rows

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"streamctl/engine/schema"
)

// A table's schema gains nullable fields, at the end of a record, and its columns widen.
// Each function here returns the type that it was given if there is nothing to change.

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

func withinLimit(t *Type, err error) (*Type, error) {
	if err == nil && t.columns() > maxColumns {
		return nil, errTooWide
	}
	return t, err
}

// merge adds the fields of wanted to t, which is nil for a field that is new. Where either has a scalar, reconcile decides.
func (t *Type) merge(wanted *Type, path string, reconcile func(column, wanted *Type, path string) (*Type, error)) (*Type, error) {
	switch {
	case t == nil:
		t = wanted.withFields(nil).withItems(nil)
	case t.kind != wanted.kind || t.kind != Record && t.items == nil:
		return reconcile(t, wanted, path)
	}
	if wanted.items != nil {
		items, err := t.items.merge(wanted.items, path, reconcile)
		return t.withItems(items), err
	}
	hasRows := len(t.fields) > 0
	for _, f := range wanted.fields {
		had := t.member(f.name)
		if had == nil && hasRows && !f.nullable {
			return nil, inField(f.name, errors.New("a new column must be nullable, since earlier rows lack it"))
		}
		member, err := had.merge(f.Type, path+"."+f.name, reconcile)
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

// holdsAll reports whether t is another type of number than older, and holds its every value.
func (t *Type) holdsAll(older *Type) bool {
	wide := t.model()
	return t.isNumber() && older.isNumber() && !t.sameAs(older) && schema.Widen(wide, older.model()) == wide
}

// mayFollow reports whether a column of an older type may become t, provided that its values fit.
func (t *Type) mayFollow(older *Type) bool {
	switch {
	case older.isEmptyObject():
		return t.kind == Record && !slices.ContainsFunc(t.fields, func(f field) bool { return !f.nullable })
	case t.logical == logicalDecimal:
		return older.isNumber() && older.precision <= t.precision
	case t.kind == Double:
		return older.isNumber() && older.logical == ""
	case t.logical == logicalTimestamp:
		return older.logical == logicalDate
	case t.kind == String:
		return older.isInteger() && !t.untyped
	default:
		return t.holdsAll(older)
	}
}

// storedAs reports whether two types have one encoding, leaving aside the types within them.
func (t *Type) storedAs(other *Type) bool {
	return t.kind == other.kind && t.logical == other.logical && t.precision == other.precision && t.scale == other.scale &&
		t.size == other.size && slices.Equal(t.symbols, other.symbols)
}

// anyChange reports whether a column that t and older store differently meets a test. t Extends older.
func (t *Type) anyChange(older *Type, test func(column, older *Type) bool) bool {
	switch {
	case t == older:
		return false
	case !t.storedAs(older):
		return test(t, older)
	case t.items != nil:
		return t.items.anyChange(older.items, test)
	}
	for i, f := range older.fields {
		if t.fields[i].anyChange(f.Type, test) {
			return true
		}
	}
	return false
}

// Retypes reports whether t, which Extends older, stores one of its columns differently. Not every reader can
// convert old files as it goes, and none could for every change, so the commit that brings t rewrites them all.
func (t *Type) Retypes(older *Type) bool {
	return t.anyChange(older, func(_, _ *Type) bool { return true })
}

// MayLose reports whether Upgrade can fail for a row of older, which t Extends.
func (t *Type) MayLose(older *Type) bool {
	return t.anyChange(older, func(column, older *Type) bool {
		return !older.untyped && !older.isEmptyObject() && column.kind != String && !column.holdsAll(older)
	})
}

// Extends says why rows of an older type cannot be upgraded to t, or returns nil.
func (t *Type) Extends(older *Type) error {
	switch {
	case older.nullable && !t.nullable:
		return errors.New("it was nullable")
	case older.untyped, !t.storedAs(older) && t.mayFollow(older):
		return nil
	case !t.storedAs(older) || t.untyped:
		return fmt.Errorf("it was %s, and cannot become %s", older.label(), t.label())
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
