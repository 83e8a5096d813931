package mapping

import (
	"slices"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/operators/internal/expression"
)

// outline is to a schema what a node is to a value. One whose schema is nil is gone, or of no known type.
type outline struct {
	name     string
	schema   *schema.Schema
	opened   bool
	children []*outline
}

func newOutline(row *schema.Schema) *outline {
	if !hasFields(row) {
		row = &schema.Schema{Type: schema.Struct}
	}
	root := &outline{schema: row}
	root.fields()
	return root
}

// hasFields is false for a decimal, which is a number even where Connect spells it as a struct.
func hasFields(s *schema.Schema) bool {
	return s != nil && s.Type == schema.Struct && s.Logical() != schema.LogicalDecimal
}

func (o *outline) fields() []*outline {
	if !o.opened && hasFields(o.schema) {
		o.opened = true
		for _, f := range o.schema.Fields {
			o.children = append(o.children, &outline{name: f.Name, schema: f.Schema})
		}
	}
	return o.children
}

func (o *outline) child(name string) *outline {
	for _, child := range o.fields() {
		if child.name == name && child.schema != nil {
			return child
		}
	}
	return nil
}

func (o *outline) remove(name string) {
	switch {
	case o.schema == nil:
	case o.schema.Type == schema.Array:
		items := outline{schema: o.schema.Items}
		items.remove(name)
		o.schema = editable(o.schema)
		o.schema.Items = items.finish()
	case o.schema.Type == schema.Map:
		o.schema = loosened(o.schema) // Only some of its values lose the field, so none can require it.
	case o.schema.Logical() == schema.LogicalJSON:
		o.schema = editable(o.schema)
	}
	for _, child := range o.fields() {
		if child.name == name {
			*child = outline{}
		} else if isInside(name, child.name) {
			child.remove(name[len(child.name)+1:])
		}
	}
}

// find returns a field and its struct, or nils. An entry of a map has no struct. The field becomes optional if it is within something optional.
func (o *outline) find(name string) (parent, field *outline) {
	if field := o.child(name); field != nil {
		return o, field
	}
	outer, inner, dotted := strings.Cut(name, ".")
	child := o.child(outer)
	switch {
	case !dotted || child == nil:
		return nil, nil
	case child.schema.Type == schema.Map && !strings.Contains(inner, "."):
		return nil, &outline{schema: expression.Nullable(child.schema.Values)}
	case child.schema.Type == schema.Map:
		child.schema = loosened(child.schema)
		return nil, nil
	}
	if parent, field = child.find(inner); field != nil && child.schema.Optional {
		field.schema = expression.Nullable(field.schema)
	}
	return parent, field
}

// reach is the counterpart of node.reach. A map that it passes loses its type, since the new field need not fit that.
func (o *outline) reach(name string) (parent *outline, last string) {
	outer, inner, dotted := strings.Cut(name, ".")
	if !dotted || o.child(name) != nil {
		return o, name
	}
	child := o.child(outer)
	if child == nil || !hasFields(child.schema) {
		child = o.put(outline{name: outer, schema: schema.Of(schema.LogicalStruct)})
	}
	if child.schema.Optional { // Where it is null, it becomes an object without its other fields.
		for _, sibling := range child.fields() {
			sibling.schema = expression.Nullable(sibling.schema)
		}
	}
	return child.reach(inner)
}

func (o *outline) put(field outline) *outline {
	place := o.child(field.name)
	if place == nil {
		place = new(outline)
		o.children = append(o.children, place)
	}
	*place = field
	return place
}

func (o *outline) set(name string, s *schema.Schema) {
	if parent, entry := o.find(name); parent == nil && entry != nil && s.Logical() == schema.LogicalString && entry.schema.Logical() == schema.LogicalString {
		return // A map of text stays one.
	}
	parent, last := o.reach(name)
	if s.Logical() == schema.LogicalUnknown {
		s = nil
	}
	parent.put(outline{name: last, schema: s})
}

func (o *outline) rename(renames []rename) {
	parents, places, moved := make([]*outline, len(renames)), make([]*outline, len(renames)), make([]outline, len(renames))
	for i, r := range renames {
		if parents[i], places[i] = o.find(r.from); places[i] != nil {
			moved[i], *places[i] = *places[i], outline{}
		}
	}
	for i, r := range renames {
		if places[i] == nil {
			continue
		}
		parent, last := o.reach(r.to)
		moved[i].name = last
		if parent == parents[i] && parent.child(last) == nil {
			*places[i] = moved[i]
		} else {
			parent.put(moved[i])
		}
	}
}

// finish returns the schema with its edits. o may be nil.
func (o *outline) finish() *schema.Schema {
	if o == nil {
		return nil
	}
	if !o.opened {
		return o.schema
	}
	var fields []schema.Field
	for _, child := range o.children {
		if child.schema != nil {
			fields = append(fields, schema.Field{Name: child.name, Schema: child.finish()})
		}
	}
	if slices.Equal(fields, o.schema.Fields) {
		return o.schema
	}
	edited := editable(o.schema)
	edited.Fields = fields
	if edited.Logical() != schema.LogicalStruct {
		edited.Name, edited.Version = "", 0 // It is no longer what the name promised, such as a point.
	}
	return edited
}

// loosened makes every field below s optional, with no default to fill it in.
func loosened(s *schema.Schema) *schema.Schema {
	if s == nil {
		return nil
	}
	result := editable(s)
	result.Keys, result.Items, result.Values = loosened(s.Keys), loosened(s.Items), loosened(s.Values)
	for i, field := range result.Fields {
		if hasFields(s) {
			result.Fields[i].Schema = expression.Nullable(loosened(field.Schema))
		}
	}
	return result
}

// editable returns a copy without the default, which has the old shape.
func editable(s *schema.Schema) *schema.Schema {
	result := *s
	result.Fields, result.Default = slices.Clone(s.Fields), value.Value{}
	return &result
}
