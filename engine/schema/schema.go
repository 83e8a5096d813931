// Package schema is the one model of types, for rows, keys and their fields.
//
// What a value means is its schema's Logical type, and that is all that a sink or an operator should ask. How it
// travels is its base Type and Name, which follow Kafka Connect, so that a schema which was read is written back the same.
// Infer gives a schema to a value that came without one, and Widen says which type holds two others.
package schema

import "streamctl/engine/value"

// Type is a base type, under the name that Connect's JSON gives it.
type Type string

// The base types, and the kind of value that each holds.
const (
	Boolean Type = "boolean" // value.KindBool
	Int8    Type = "int8"    // value.KindInt32
	Int16   Type = "int16"   // value.KindInt32
	Int32   Type = "int32"   // value.KindInt32
	Int64   Type = "int64"   // value.KindInt64
	Float   Type = "float"   // value.KindDouble, nearest to the float's shortest decimal form
	Double  Type = "double"  // value.KindDouble
	String  Type = "string"  // value.KindString
	Bytes   Type = "bytes"   // value.KindBinary
	Array   Type = "array"   // value.KindArray
	Map     Type = "map"     // value.KindObject if the keys are strings, else an array of [key, value] arrays
	Struct  Type = "struct"  // value.KindObject
)

// The names of Connect's logical types. A value under one has the kind of its meaning, not of its base type.
const (
	Decimal   = "org.apache.kafka.connect.data.Decimal"   // value.KindNumber; the parameter "scale" is set
	Date      = "org.apache.kafka.connect.data.Date"      // value.KindDate
	Time      = "org.apache.kafka.connect.data.Time"      // value.KindTimeOfDay
	Timestamp = "org.apache.kafka.connect.data.Timestamp" // value.KindDateTime
)

// Schema describes a value. It is immutable once a record refers to it, and
// decoders share one per distinct schema, so its address can key a cache.
type Schema struct {
	Type     Type
	Optional bool
	// Name names a struct, or spells a logical type. Logical reads it.
	Name string
	// Version is zero if there is none.
	Version    int32
	Doc        string
	Parameters []Parameter
	// Default is missing if there is none.
	Default value.Value

	// Fields is set for a struct, Items for an array, and Keys and Values for a map.
	Fields              []Field
	Items, Keys, Values *Schema
}

// Field is a member of a struct.
type Field struct {
	Name   string
	Schema *Schema
}

// Parameter is a detail of a logical type.
type Parameter struct {
	Name, Value string
}

// Field returns the schema of a struct's field, or nil. s may be nil.
func (s *Schema) Field(name string) *Schema {
	if s == nil {
		return nil
	}
	for _, field := range s.Fields {
		if field.Name == name {
			return field.Schema
		}
	}
	return nil
}

// Parameter returns a parameter's value, or the empty text.
func (s *Schema) Parameter(name string) string {
	for _, parameter := range s.Parameters {
		if parameter.Name == name {
			return parameter.Value
		}
	}
	return ""
}
