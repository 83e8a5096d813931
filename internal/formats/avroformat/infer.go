package avroformat

import (
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// unknownType is the type of what has so far been null, or the items of an empty array.
const unknownType schema.Type = ""

var errMixedTypes = errors.New("the items of an array differ in type; set avro_schema to a schema with a union")

var (
	unknown = &schema.Schema{Type: unknownType, Optional: true}
	anyText = &schema.Schema{Type: schema.String, Optional: true}

	// inferredScalars holds the kinds that are not written as their usual text.
	inferredScalars = map[value.Kind]*schema.Schema{
		value.KindBool:      {Type: schema.Boolean, Optional: true},
		value.KindInt32:     {Type: schema.Int32, Optional: true},
		value.KindInt64:     {Type: schema.Int64, Optional: true},
		value.KindDouble:    {Type: schema.Double, Optional: true},
		value.KindNumber:    {Type: schema.Double, Optional: true},
		value.KindBinary:    {Type: schema.Bytes, Optional: true},
		value.KindDate:      inferredTemporal("date"),
		value.KindDateTime:  inferredTemporal("timestamp-millis"),
		value.KindTimeOfDay: inferredTemporal("time-micros"),
		value.KindInstant:   inferredTemporal("timestamp-micros"),
		value.KindLocalTime: inferredTemporal("local-timestamp-micros"),
	}

	// promotions lists the numeric types in the order in which Avro promotes them.
	promotions = []schema.Type{schema.Int32, schema.Int64, schema.Double}
)

func inferredTemporal(logicalType string) *schema.Schema {
	return &schema.Schema{Type: schema.Int64, Optional: true, Parameters: []schema.Parameter{{Name: logicalTypeParameter, Value: logicalType}}}
}

// infer returns a schema for v that also fits what earlier did, which may be nil. That is earlier itself if it will do.
func infer(earlier *schema.Schema, v value.Value) (*schema.Schema, error) {
	if earlier == nil {
		earlier = unknown
	}
	s, err := widen(earlier, v)
	if err != nil || !s.Optional || v.Kind() == value.KindNull {
		return s, err
	}
	required := *s
	required.Optional = false
	return &required, nil
}

// widen changes nothing that it is given. Whatever it adds is optional, so that a later schema can read earlier messages.
func widen(s *schema.Schema, v value.Value) (*schema.Schema, error) {
	switch v.Kind() {
	case value.KindNull:
		return s, nil
	case value.KindObject:
		return widenStruct(s, v)
	case value.KindArray:
		return widenArray(s, v)
	default:
	}
	needed, listed := inferredScalars[v.Kind()]
	if subtype, _ := v.Binary(); !listed || subtype == bson.TypeBinaryUUID {
		needed = anyText
	}
	had, needs := slices.Index(promotions, s.Type), slices.Index(promotions, needed.Type)
	switch {
	case s.Type == unknownType:
		return needed, nil
	case !slices.Equal(s.Parameters, needed.Parameters), s.Type != needed.Type && (had < 0 || needs < 0):
		return nil, errMixedTypes
	case needs > had:
		return needed, nil
	default:
		return s, nil
	}
}

func widenArray(s *schema.Schema, array value.Value) (_ *schema.Schema, err error) {
	if s.Type == unknownType {
		s = &schema.Schema{Type: schema.Array, Optional: true, Items: unknown}
	}
	if s.Type != schema.Array {
		return nil, errMixedTypes
	}
	items := s.Items
	for _, item := range array.Fields() {
		if items, err = widen(items, item); err != nil {
			return nil, err
		}
	}
	if items == s.Items {
		return s, nil
	}
	return &schema.Schema{Type: schema.Array, Optional: true, Items: items}, nil
}

func widenStruct(s *schema.Schema, object value.Value) (*schema.Schema, error) {
	if s.Type != schema.Struct && s.Type != unknownType {
		return nil, errMixedTypes
	}
	fields, next := s.Fields, 0
	// place is made when the first field is not where the schema has it.
	var place map[string]int
	changed := s.Type == unknownType
	for name, member := range object.Fields() {
		i, listed := next, true
		if i == len(fields) || fields[i].Name != name {
			if place == nil {
				place = placesOf(fields)
			}
			i, listed = place[name]
		}
		had := unknown
		if listed {
			had = fields[i].Schema
		}
		wider, err := widen(had, member)
		if err != nil {
			return nil, inField(name, err)
		}
		if !changed && (!listed || wider != had) {
			fields, changed = slices.Clone(fields), true
		}
		if !listed {
			i, place[name] = len(fields), len(fields)
			fields = append(fields, schema.Field{Name: name, Schema: wider})
		} else if wider != had {
			fields[i].Schema = wider
		}
		next = i + 1
	}
	if !changed {
		return s, nil
	}
	return &schema.Schema{Type: schema.Struct, Optional: true, Fields: fields}, nil
}

func placesOf(fields []schema.Field) map[string]int {
	place := make(map[string]int, len(fields))
	for i, f := range fields {
		place[f.Name] = i
	}
	return place
}
