package mapping

import (
	"slices"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// schemaCache gives one schema per incoming schema, so that later nodes can cache by address too.
type schemaCache struct {
	derive  func(*schema.Schema) *schema.Schema
	derived map[*schema.Schema]*schema.Schema
}

func (c *schemaCache) get(incoming *schema.Schema) *schema.Schema {
	if incoming == nil {
		return nil
	}
	result, known := c.derived[incoming]
	if !known {
		const mostSchemas = 4096
		if c.derived == nil || len(c.derived) == mostSchemas {
			c.derived = map[*schema.Schema]*schema.Schema{}
		}
		result = c.derive(incoming)
		c.derived[incoming] = result
	}
	return result
}

// keySchema is the counterpart of mapKey.
func (p *plan) keySchema(key *schema.Schema) *schema.Schema {
	if !slices.ContainsFunc(p.renames, func(r rename) bool { return key.Field(r.from) != nil }) {
		return key
	}
	renamed := editable(key)
	for i := range renamed.Fields {
		renamed.Fields[i].Name = p.newName(renamed.Fields[i].Name)
	}
	return renamed
}

// rowSchema returns nil unless one schema is sure to describe every mapped row.
func (p *plan) rowSchema(row *schema.Schema) *schema.Schema {
	nested := func(name string) bool { return strings.Contains(name, ".") }
	if row.Type != schema.Struct || slices.ContainsFunc(p.renames, func(r rename) bool { return nested(r.from) || nested(r.to) }) {
		return nil
	}
	result := row
	for _, name := range p.removals {
		result = without(result, name)
	}
	result = editable(result)
	for i := range result.Fields {
		name := p.newName(result.Fields[i].Name)
		if slices.ContainsFunc(result.Fields[:i], func(f schema.Field) bool { return f.Name == name }) {
			return nil
		}
		result.Fields[i].Name = name
	}
	for _, a := range p.assignments {
		field := schema.Field{Name: a.field, Schema: a.Schema(row)}
		if field.Schema == nil || nested(a.field) {
			return nil
		}
		if i := slices.IndexFunc(result.Fields, func(f schema.Field) bool { return f.Name == a.field }); i >= 0 {
			result.Fields[i] = field
		} else {
			result.Fields = append(result.Fields, field)
		}
	}
	return result
}

// without is the counterpart of node.remove.
func without(s *schema.Schema, name string) *schema.Schema {
	if s == nil || s.Type != schema.Struct && s.Type != schema.Array && s.Type != schema.Map {
		return s
	}
	result := editable(s)
	result.Items = without(s.Items, name)
	if s.Type == schema.Map {
		// Only some of its values lose the field, so none can require it.
		result.Keys, result.Values = loosened(s.Keys), loosened(s.Values)
	}
	result.Fields = slices.DeleteFunc(result.Fields, func(f schema.Field) bool { return f.Name == name })
	for i, field := range result.Fields {
		if isInside(name, field.Name) {
			result.Fields[i].Schema = without(field.Schema, name[len(field.Name)+1:])
		}
	}
	return result
}

// loosened makes every field below s optional, with no default to fill it in.
func loosened(s *schema.Schema) *schema.Schema {
	if s == nil {
		return nil
	}
	result := editable(s)
	result.Items, result.Values = loosened(s.Items), loosened(s.Values)
	for i, field := range result.Fields {
		result.Fields[i].Schema = loosened(field.Schema)
		result.Fields[i].Schema.Optional = true
	}
	return result
}

// editable returns a copy without the default, which has the old shape.
func editable(s *schema.Schema) *schema.Schema {
	result := *s
	result.Fields, result.Default = slices.Clone(s.Fields), value.Value{}
	return &result
}
