package mapping

import (
	"fmt"
	"slices"
	"strings"

	"streamctl/engine/value"
	"streamctl/operators/internal/expression"
)

// product is a top-level field that the map writes or writes into. A partial row replaces each
// field that it names as a whole, so it must hold all that goes into a product, or none of it.
type product struct {
	field string
	// sources are the top-level fields of the incoming row that go into it.
	sources []string
	// readsAll says that any field may go into it, and varies that it may change when no field does.
	readsAll, varies bool
}

func topLevel(name string) string {
	outer, _, _ := strings.Cut(name, ".")
	return outer
}

// findProducts leaves out the fields that only change their names, since those need no other field.
func (p *plan) findProducts() []product {
	var fields []string
	for _, r := range p.renames {
		if strings.Contains(r.from+r.to, ".") {
			fields = append(fields, topLevel(r.to))
		}
	}
	for _, a := range p.assignments {
		fields = append(fields, topLevel(a.field))
	}
	var products []product
	for i, field := range fields {
		if !slices.Contains(fields[:i], field) {
			products = append(products, p.product(field))
		}
	}
	return products
}

func (p *plan) product(field string) product {
	made := product{field: field}
	keepsOwn := !slices.Contains(p.removals, field) && p.newName(field) == field
	for _, r := range p.renames {
		if topLevel(r.to) == field {
			made.sources = append(made.sources, topLevel(r.from))
			keepsOwn = keepsOwn && r.to != field
		}
	}
	for _, a := range p.assignments {
		if topLevel(a.field) == field {
			names, whole := a.Fields()
			made.sources = append(made.sources, names...)
			made.readsAll, made.varies = made.readsAll || whole, made.varies || a.Reads(expression.Change)
			keepsOwn = keepsOwn && a.field != field
		}
	}
	if keepsOwn {
		made.sources = append(made.sources, field)
	}
	return made
}

// changedBy reports whether a partial row gives the product anew. It fails if the row changes it to something unknown.
func (t product) changedBy(row value.Value) (bool, error) {
	const cure = "make the rows whole in front, with a key_by if they have no key, or else a cdc_merge with materialize: true"
	if t.readsAll {
		return false, fmt.Errorf("cannot make %q from the whole row, because the update holds only some fields; name the fields in the expression, or %s", t.field, cure)
	}
	lacks := func(name string) bool { return row.Get(name).Missing() }
	i := slices.IndexFunc(t.sources, lacks)
	switch {
	case i < 0:
		return true, nil
	case !t.varies && !slices.ContainsFunc(t.sources, func(name string) bool { return !lacks(name) }):
		return false, nil
	case t.sources[i] == t.field:
		return false, fmt.Errorf("cannot make %q, because the update holds only some fields, and not that one; list it under remove if the source has no such field, or %s", t.field, cure)
	default:
		return false, fmt.Errorf("cannot make %q, because the update holds only some fields, and not %q; %s", t.field, t.sources[i], cure)
	}
}
