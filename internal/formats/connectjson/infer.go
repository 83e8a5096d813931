package connectjson

import (
	"cmp"
	"fmt"
	"strconv"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/jsonvalue"
)

// Infer returns a schema under which v can be written without rounding. Every
// part is optional and has no default. A null is taken for a string, an exact
// number for a Decimal, and the objects of an array share one struct with all their fields.
func Infer(v value.Value) (*schema.Schema, error) {
	var root shape
	if err := root.include(v); err != nil {
		return nil, fmt.Errorf("no Connect schema fits the value; write it with write_envelope: false, or in another format: %w", err)
	}
	return root.finish(), nil
}

// shape is what the values seen at one place have in common.
type shape struct {
	typ   schema.Type // empty while there were only nulls
	name  string
	scale int

	items  *shape
	fields []*fieldShape
	byName map[string]*fieldShape
	// objects counts the objects seen here.
	objects int
}

type fieldShape struct {
	shape
	field string
	// seenIn is the number of the last object that had the field.
	seenIn int
}

func (s *shape) include(v value.Value) error {
	if isNull(v) {
		return nil
	}
	if v.Kind() == value.KindTimestamp {
		v = clusterTime(v)
	}
	typ, name := typeOf(v)
	if typ == "" {
		return fmt.Errorf("there is no Connect type for a value %s", describe(v))
	}
	if !s.widen(typ, name) {
		return fmt.Errorf("an array mixes %s with %s", cmp.Or(s.name, string(s.typ)), cmp.Or(name, string(typ)))
	}
	switch {
	case name == schema.Decimal:
		d, err := decimalOf(v, nil)
		s.scale = max(s.scale, d.Scale)
		return err
	case typ == schema.Struct:
		return s.includeFields(v)
	case typ == schema.Array:
		if s.items == nil {
			s.items = new(shape)
		}
		for place, item := range v.Fields() {
			if err := s.items.include(item); err != nil {
				return within(value.KindArray, place, err)
			}
		}
	}
	return nil
}

func (s *shape) includeFields(v value.Value) error {
	if s.objects++; s.byName == nil {
		s.byName = map[string]*fieldShape{}
	}
	for name, member := range v.Fields() {
		field := s.byName[name]
		if field == nil {
			field = &fieldShape{field: name}
			s.byName[name], s.fields = field, append(s.fields, field)
		}
		if field.seenIn == s.objects {
			return fmt.Errorf("the field %q occurs twice", name)
		}
		field.seenIn = s.objects
		if err := field.include(member); err != nil {
			return within(value.KindObject, name, err)
		}
	}
	return nil
}

// widen makes s cover one more type, and reports whether that is possible.
func (s *shape) widen(typ schema.Type, name string) bool {
	switch {
	case s.typ == "" || holds(typ, name, s.typ, s.name):
		s.typ, s.name = typ, name
	case s.typ == schema.String && typ == schema.String:
		s.name = ""
	default:
		return holds(s.typ, s.name, typ, name)
	}
	return true
}

// holds reports whether the values of a narrow type can be written as a wide one.
func holds(wide schema.Type, wideName string, narrow schema.Type, narrowName string) bool {
	if narrowName == "" && (narrow == schema.Int32 || narrow == schema.Int64) {
		return wideName == schema.Decimal || wideName == "" && (wide == narrow || wide == schema.Int64 || wide == schema.Double)
	}
	return wide == narrow && (wideName == narrowName || wideName == NanoTimestamp && narrowName == MicroTimestamp)
}

// typeOf returns no type for a value that Connect cannot hold.
func typeOf(v value.Value) (_ schema.Type, name string) {
	switch v.Kind() {
	case value.KindBool:
		return schema.Boolean, ""
	case value.KindInt32:
		return schema.Int32, ""
	case value.KindInt64:
		return schema.Int64, ""
	case value.KindDouble:
		return schema.Double, ""
	case value.KindNumber:
		return schema.Bytes, schema.Decimal
	case value.KindDecimal128:
		if _, finite := jsonvalue.DecimalText(v); !finite {
			return schema.Double, ""
		}
		return schema.Bytes, schema.Decimal
	case value.KindString, value.KindSymbol, value.KindCode, value.KindObjectID, value.KindRegex:
		return schema.String, ""
	case value.KindBinary, value.KindRaw:
		if isUUID(v) {
			return schema.String, UUID
		}
		return schema.Bytes, ""
	case value.KindDate:
		return schema.Int32, schema.Date
	case value.KindTimeOfDay:
		return schema.Int64, NanoTime
	case value.KindDateTime:
		return schema.Int64, schema.Timestamp
	case value.KindInstant:
		return schema.String, ZonedTimestamp
	case value.KindLocalTime:
		if v.Time().Nanosecond()%1000 != 0 {
			return schema.Int64, NanoTimestamp
		}
		return schema.Int64, MicroTimestamp
	case value.KindObject:
		return schema.Struct, ""
	case value.KindArray:
		return schema.Array, ""
	default:
		return "", ""
	}
}

func (s *shape) finish() *schema.Schema {
	out := &schema.Schema{Type: cmp.Or(s.typ, schema.String), Optional: true, Name: s.name}
	if s.name != "" {
		out.Version = 1
	}
	if s.name == schema.Decimal {
		out.Parameters = []schema.Parameter{{Name: "scale", Value: strconv.Itoa(s.scale)}}
	}
	if s.items != nil {
		out.Items = s.items.finish()
	}
	for _, field := range s.fields {
		out.Fields = append(out.Fields, schema.Field{Name: field.field, Schema: field.finish()})
	}
	return out
}
