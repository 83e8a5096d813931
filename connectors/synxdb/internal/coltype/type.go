// Package coltype writes values for the types of PostgreSQL's columns, and picks the types of new and wider columns.
//
// The database reads each field with the input function of its column's type. Those functions guess, cut and
// round in silence, so this package hands them only text whose meaning is certain, and refuses the rest.
package coltype

import (
	"cmp"
	"time"

	"streamctl/engine/schema"
)

// Class groups the types that values are written for in the same way.
type Class uint8

// The classes.
const (
	Other Class = iota
	// Text is text and varchar, in which different fields are different values.
	Text
	Integer
	padded
	shortText
	boolean
	fraction
	money
	objectID
	jsonText
	binaryData
	bitString
	date
	clock
	zonedClock
	timestamp
	instant
	interval
	timeRange
	shape
	spatial
	keyValues
	sparseVector
)

// known describes a type.
type known struct {
	class Class
	// holds is the type in the model's terms, if the sink ever makes such a column.
	holds *schema.Schema
	// bound names the type of a range's bounds.
	bound string
}

func holding(class Class, logical schema.Logical) known {
	return known{class: class, holds: schema.OfUnit(logical, time.Microsecond)}
}

// knownTypes is indexed by pg_type.typname. Any other type gets a value's usual text.
var knownTypes = map[string]known{
	"text": holding(Text, schema.LogicalString), "varchar": holding(Text, schema.LogicalString), "bpchar": holding(padded, schema.LogicalString),
	"name": {class: shortText}, "char": {class: shortText},
	"uuid": holding(Other, schema.LogicalUUID), "tsvector": holding(Other, schema.LogicalSearchVector),
	"bool": holding(boolean, schema.LogicalBoolean),
	"int2": holding(Integer, schema.LogicalInt16), "int4": holding(Integer, schema.LogicalInt32), "int8": holding(Integer, schema.LogicalInt64),
	"float4": holding(fraction, schema.LogicalFloat), "float8": holding(fraction, schema.LogicalDouble), "numeric": holding(fraction, schema.LogicalNumber),
	"money": {class: money}, "oid": {class: objectID},
	"json": {class: jsonText}, "jsonb": {class: jsonText},
	"bytea": holding(binaryData, schema.LogicalBytes), "bit": holding(bitString, schema.LogicalBits), "varbit": holding(bitString, schema.LogicalBits),
	"date": holding(date, schema.LogicalDate), "time": holding(clock, schema.LogicalTime), "timetz": holding(zonedClock, schema.LogicalZonedTime),
	"timestamp": holding(timestamp, schema.LogicalLocalTimestamp), "timestamptz": holding(instant, schema.LogicalInstant),
	"interval":  holding(interval, schema.LogicalInterval),
	"daterange": {class: timeRange, bound: "date"}, "tsrange": {class: timeRange, bound: "timestamp"}, "tstzrange": {class: timeRange, bound: "timestamptz"},
	"datemultirange": {class: timeRange, bound: "date"}, "tsmultirange": {class: timeRange, bound: "timestamp"}, "tstzmultirange": {class: timeRange, bound: "timestamptz"},
	"point": holding(shape, schema.LogicalPoint), "line": holding(shape, schema.LogicalLine), "circle": holding(shape, schema.LogicalCircle),
	"box": holding(shape, schema.LogicalGeometry), "lseg": holding(shape, schema.LogicalGeometry),
	"path": holding(shape, schema.LogicalGeometry), "polygon": holding(shape, schema.LogicalGeometry),
	"geometry": {class: spatial}, "geography": {class: spatial}, "hstore": {class: keyValues}, "sparsevec": {class: sparseVector},
}

// Type is what the encoding needs to know of a column's type. For an array, all but Array describes its items.
type Type struct {
	Class Class
	Array bool
	Maker Maker
	Settings

	name string
	// modifier is pg_attribute.atttypmod, which is negative if the type has no length or precision.
	modifier int
}

// Settings holds what the pipeline and the session say about text that could be read in two ways.
type Settings struct {
	// ZoneKnown says that the session's time zone is UTC, or one that the pipeline chose.
	ZoneKnown bool
	// DateOrder is DMY or MDY if the pipeline chose one of them.
	DateOrder string
	// BinaryText is Base64, Hex or empty.
	BinaryText string
	// MoneySample is how the database prints the amount 1.23456. It is needed only for money.
	MoneySample string
}

// New returns the type with a pg_type.typname and a modifier, for a column that the user made.
func New(name string, modifier int, array bool) Type {
	return Type{Class: knownTypes[name].class, Array: array, name: name, modifier: modifier}
}

// IsMoney reports whether the type needs Settings.MoneySample.
func (t *Type) IsMoney() bool { return t.Class == money }

// modifierHeader is what the modifiers of character types and of numeric start counting from.
const modifierHeader = 4

// digits returns the precision and the scale of a numeric that the sink made. The precision is zero if there is no limit.
func (t *Type) digits() (precision, scale int) {
	if t.name != "numeric" || t.modifier < modifierHeader {
		return 0, 0
	}
	return (t.modifier - modifierHeader) >> 16, (t.modifier - modifierHeader) & 0xFFFF
}

func (t *Type) holds() *schema.Schema {
	return cmp.Or(knownTypes[t.name].holds, anything)
}

var anything = schema.Of(schema.LogicalMixed)
