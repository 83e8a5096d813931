package rows

import (
	"errors"
	"fmt"
)

// Declared reads a schema that the user gave, and puts it in the forms that all readers know.
func Declared(text string) (*Type, error) {
	t, err := Parse(text)
	if err == nil {
		t, err = t.WithoutMeta().common()
	}
	if err != nil {
		return nil, err
	}
	if len(t.fields) == 0 {
		return nil, errors.New("it has no fields")
	}
	_, err = Empty("t").Adopt(t, false)
	return t, err
}

func (t *Type) common() (_ *Type, err error) {
	c := *t
	c.name, c.nullLast, c.declared = "", false, t.isTime()
	switch {
	case t.logical == logicalDecimal:
		fixed, err := decimal(t.precision, t.scale)
		if err != nil {
			return nil, err
		}
		c.kind, c.size = Fixed, fixed.size
	case t.kind == Enum:
		c.kind, c.symbols = String, nil
	case t.items != nil:
		c.items, err = t.items.common()
	case t.kind == Record:
		c.fields = make([]field, len(t.fields))
		for i, f := range t.fields {
			c.fields[i].name = f.name
			if c.fields[i].Type, err = f.common(); err != nil {
				return nil, inField(f.name, err)
			}
		}
	}
	return &c, err
}

// Adopt adds the fields of a declared schema. It fails if that gives a column another type, unless
// that is a number which holds every value of the present one and the table's files may be rewritten.
func (t *Type) Adopt(declared *Type, mayRewrite bool) (*Type, error) {
	return withinLimit(t.merge(declared, "", func(column, wanted *Type, _ string) (*Type, error) {
		switch {
		case column.untyped && wanted.kind == String, mayRewrite && (column.untyped || wanted.holdsAll(column) || column.isEmptyObject() && wanted.mayFollow(column)):
			wider := *wanted
			wider.nullable = wanted.nullable || column.nullable
			return &wider, nil
		case !column.sameAs(wanted):
			return nil, fmt.Errorf("the column is %s, and cannot become %s", column.label(), wanted.label())
		case wanted.declared && !column.declared:
			vouched := *column
			vouched.declared = true
			return &vouched, nil
		default:
			return column, nil
		}
	}))
}
