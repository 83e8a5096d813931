package schema

import (
	"cmp"

	"streamctl/engine/value"
)

// Describes reports whether s gives a type to all that v has. A record's schema need not:
// a field that it does not list, or lists as LogicalUnknown, can hold any value. s may be nil.
func (s *Schema) Describes(v value.Value) bool {
	switch s.Logical() {
	case LogicalUnknown:
		return !v.Present()
	case LogicalStruct:
		fields := fieldEditor{fields: s.Fields}
		for name, member := range v.Fields() {
			at := fields.find(name)
			fields.next = at + 1
			if at == len(s.Fields) || !s.Fields[at].Schema.Describes(member) {
				return false
			}
		}
	case LogicalArray:
		return s.Items.describesEach(v)
	case LogicalMap:
		return s.Keys.Type != String || s.Values.describesEach(v)
	default:
	}
	return true
}

func (s *Schema) describesEach(container value.Value) bool {
	for _, item := range container.Fields() {
		if !s.Describes(item) {
			return false
		}
	}
	return true
}

// Fill returns s with the types of other where s has none. Unlike Widen, it leaves every type that s states. s may be nil.
func Fill(s, other *Schema) *Schema {
	switch logical, given := s.Logical(), other.Logical(); {
	case logical == LogicalUnknown:
		return other
	case logical == LogicalArray && given == LogicalArray:
		return withItems(s, Fill(s.Items, other.Items))
	case logical == LogicalMap && given == LogicalStruct:
		var values *Schema
		for _, f := range other.Fields {
			values = Widen(values, f.Schema)
		}
		return withItems(s, Fill(s.Values, Widen(values, nil)))
	case logical == LogicalStruct && given == LogicalStruct:
		return fillFields(s, other)
	default:
		return s
	}
}

// fillFields keeps the order of other, which is the row's own.
func fillFields(s, other *Schema) *Schema {
	fields := fieldEditor{fields: other.Fields}
	for _, f := range s.Fields {
		at := fields.find(f.Name)
		fields.set(at, f.Name, Fill(f.Schema, cmp.Or(fields.schemaAt(at), unknown)))
	}
	filled := reshaped(s)
	filled.Fields = fields.fields
	return filled
}
