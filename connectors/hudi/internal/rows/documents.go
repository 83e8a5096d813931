package rows

import (
	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// DocumentsAsText returns a row with the text of each parsed document that s calls JSON and that t has a string for. s may be nil.
func (t *Type) DocumentsAsText(s *schema.Schema, row value.Value) (value.Value, error) {
	if s == nil || row.Kind() != value.KindObject {
		return row, nil
	}
	var b value.Builder
	if err := t.addWithDocuments(&b, "", s, row); err != nil {
		return row, err
	}
	return b.Finish(), nil
}

func (t *Type) addWithDocuments(b *value.Builder, name string, s *schema.Schema, v value.Value) (err error) {
	switch logical := s.Logical(); {
	case t == nil:
	case logical == schema.LogicalJSON && t.kind == String:
		v, err = s.Interpret(v)
	case logical == schema.LogicalStruct && v.Kind() == value.KindObject:
		b.BeginObject(name)
		for member, inner := range v.Fields() {
			if err := t.member(member).addWithDocuments(b, member, s.Field(member), inner); err != nil {
				return inField(member, err)
			}
		}
		b.End()
		return nil
	}
	b.Add(name, v)
	return err
}
