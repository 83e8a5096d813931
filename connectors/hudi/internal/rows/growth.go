package rows

import (
	"errors"
	"slices"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

var errNoType = errors.New("it is empty and so shows no type, and a column of another writer's table cannot change later; declare the column in schema")

// Growth makes room in a table's schema for its records. The zero value is ready.
type Growth struct {
	// Foreign says that another writer created the table. Its files are not rewritten, so its columns keep their types.
	Foreign bool

	barred map[Widening]bool
}

// Bar rules out a widening that a stored value does not fit. It reports whether that is news.
func (g *Growth) Bar(w Widening) bool {
	if g.barred[w] {
		return false
	}
	if g.barred == nil {
		g.barred = map[Widening]bool{}
	}
	g.barred[w] = true
	return true
}

func (g *Growth) allows(column, wider *Type, path string) bool {
	if g.Foreign {
		return column.untyped && wider.kind == String
	}
	return (column.untyped || wider.mayFollow(column) && !wider.sameAs(column)) && !g.barred[Widening{path, wider.label()}]
}

// Describe adds the fields of a record's schema to t, and widens columns as it has. One
// that cannot follow keeps its type, and takes those values that it can hold.
func (g *Growth) Describe(t *Type, s *schema.Schema, row value.Value) (*Type, error) {
	wanted, err := mapping{}.column(s, 0)
	if err != nil {
		return nil, err
	}
	if wanted.kind != Record || wanted.fields[0].untyped {
		return t, nil
	}
	return withinLimit(t.merge(wanted, "", func(column, wanted *Type, path string) (*Type, error) {
		// This type also stands for numbers of no particular kind, which may all be whole.
		if wanted == scalarTypes[schema.LogicalNumber] && !column.untyped {
			return column, nil
		}
		// Only a schema turns integers into text. One stray value does not, nor a null, which inferred schemas call text.
		if wanted.kind == String && column.isInteger() && hasTextAt(row, path) && g.allows(column, wanted, path) {
			return wanted, nil
		}
		if wider := column.joined(wanted); wider != nil && g.allows(column, wider, path) {
			return wider, nil
		}
		return column, nil
	}))
}

// hasTextAt reports whether v holds text at a path such as ".a.b", in any item of the arrays on the way.
func hasTextAt(v value.Value, path string) bool {
	for name, inner := range v.Fields() {
		rest, follows := path, true
		if v.Kind() == value.KindObject {
			rest, follows = strings.CutPrefix(path, "."+name)
		}
		if follows && hasTextAt(inner, rest) {
			return true
		}
	}
	return path == "" && v.Kind() == value.KindString
}

// joined returns the type for the values of both t and other, or nil.
func (t *Type) joined(other *Type) *Type {
	if t.untyped || t.isEmptyObject() {
		return other
	}
	if t.model() == nil || other.model() == nil {
		return nil
	}
	wider, err := mapping{}.column(schema.Widen(t.model(), other.model()), 0)
	if err != nil || wider.untyped {
		return nil
	}
	kept := *wider
	kept.nullable = t.nullable
	return &kept
}

// Cover adds the fields that a row has values for to t, and widens the columns that do not hold them.
func (g *Growth) Cover(t *Type, row value.Value) (_ *Type, err error) {
	if len(t.fields) == 0 {
		first, err := mapping{inferred: true}.column(schema.Infer(row), 0)
		if err != nil {
			return nil, err
		}
		t = t.withFields(first.fields)
	}
	// One item of an array can change the type that an earlier one had fitted.
	for range 2 {
		if t, err = g.cover(t, row, "", 0); err != nil {
			return nil, err
		}
	}
	return withinLimit(t, nil)
}

// cover takes a nil t for a field that has no column, and gives nil while that is null.
func (g *Growth) cover(t *Type, v value.Value, path string, depth int) (_ *Type, err error) {
	kind := v.Kind()
	if kind == value.KindNull {
		return t, nil
	}
	if t == nil || t.untyped || t.isEmptyObject() && kind == value.KindObject && v.HasFields() {
		if t, err = g.first(t, v, path, depth); err != nil {
			return nil, err
		}
	}
	switch {
	case t.kind == Record && kind == value.KindObject:
		return g.coverFields(t, v, path, depth)
	case t.kind == Array && kind == value.KindArray, t.kind == Map && kind == value.KindObject && !t.isEmptyObject():
		items := t.items
		for _, item := range v.Fields() {
			if items, err = g.cover(items, item, path, depth+1); err != nil {
				return nil, err
			}
		}
		return t.withItems(items), nil
	case t.model() == nil || t.takes(v):
		return t, nil
	default:
		return g.widen(t, v, path)
	}
}

// first returns the type of a column for its first value. standIn is its type so far, or nil.
func (g *Growth) first(standIn *Type, v value.Value, path string, depth int) (*Type, error) {
	t, err := mapping{inferred: true}.column(schema.Infer(v), depth)
	switch {
	case err != nil:
		return nil, err
	case g.Foreign && t.hasStandIn():
		return nil, errNoType
	case standIn != nil && !g.allows(standIn, t, path):
		return standIn, nil
	default:
		return t, nil
	}
}

func (t *Type) hasStandIn() bool {
	return t.untyped || t.items != nil && t.items.hasStandIn() || slices.ContainsFunc(t.fields, func(f field) bool { return f.hasStandIn() })
}

func (g *Growth) coverFields(t *Type, object value.Value, path string, depth int) (*Type, error) {
	for name, v := range object.Fields() {
		member, err := g.cover(t.member(name), v, path+"."+name, depth+1)
		if member != nil {
			t, err = t.withField(name, member)
		}
		if err != nil {
			return nil, inField(name, err)
		}
	}
	return t, nil
}

func (t *Type) takes(v value.Value) bool {
	_, fits := appendScalar(nil, t, v)
	return fits
}

// widen returns the first type that may follow t and holds v, or else t. What package schema
// calls for may have more digits than a column can, so decimals that fit this value come next.
func (g *Growth) widen(t *Type, v value.Value, path string) (*Type, error) {
	if v.Kind() == value.KindObject || v.Kind() == value.KindArray {
		return t, nil
	}
	own, err := mapping{inferred: true}.column(schema.Infer(v), 0)
	if err != nil {
		return nil, err
	}
	candidates := []*Type{t.joined(own)}
	if d, err := v.Decimal(); err == nil {
		needed, most := max(d.Shortest().Scale(), 0), maxPrecision-d.WholeDigits()
		scales := []int{min(max(needed, looseScale), most), needed}
		if t.logical == logicalDecimal {
			scales = []int{min(max(needed, t.scale), most)}
		}
		for _, scale := range scales {
			if wide, err := decimal(maxPrecision, scale); err == nil {
				candidates = append(candidates, wide)
			}
		}
	}
	for _, wider := range candidates {
		if wider != nil && g.allows(t, wider, path) && wider.takes(v) {
			return wider, nil
		}
	}
	return t, nil
}
