package avro

import (
	"cmp"
	"fmt"
	"strconv"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// Avro's types, under the names that its schemas give them.
const (
	typeNull    = "null"
	typeBoolean = "boolean"
	typeInt     = "int"
	typeLong    = "long"
	typeFloat   = "float"
	typeDouble  = "double"
	typeBytes   = "bytes"
	typeString  = "string"
	typeRecord  = "record"
	typeEnum    = "enum"
	typeFixed   = "fixed"
	typeArray   = "array"
	typeMap     = "map"
	typeUnion   = "union"
)

// The properties in which Confluent's converter keeps what Avro cannot say.
const (
	nameProperty       = "connect.name"
	versionProperty    = "connect.version"
	docProperty        = "connect.doc"
	typeProperty       = "connect.type"
	parametersProperty = "connect.parameters"
	internalProperty   = "connect.internal.type"
	mapEntry           = "MapEntry"
	confluentNamespace = "io.confluent.connect.avro"
)

// node is an Avro type with its references resolved, so a recursive type is a cycle.
type node struct {
	avroType string
	// name is the full name of a record, an enum or a fixed.
	name        string
	logicalType string
	// meaning is nil if values are just what avroType says.
	meaning meaning

	size     int
	symbols  []string
	fields   []field
	place    map[string]int // of each field or symbol
	items    *node          // of an array or a map
	branches []*node        // of a union
	// nullBranch is the position of null among branches, or -1.
	nullBranch int
	// isEntry marks the record of a key and a value, of which an array stands for a map.
	isEntry bool
	// isDecimal marks Debezium's record of a scale and an unscaled value, which stands for a number.
	isDecimal bool

	// connect holds what the properties say: a name, a version, a doc, parameters and a narrower integer type.
	connect schema.Schema
}

type field struct {
	name string
	*node
	// fallback is the default, if that is a scalar.
	fallback value.Value
}

// declared returns what the properties say, on the base type that n has.
func (n *node) declared() *schema.Schema {
	s := n.connect
	s.Type = cmp.Or(s.Type, connectTypes[n.avroType])
	return &s
}

// label tells the branches of a union apart.
func (n *node) label() string {
	if n.name != "" {
		return n.name
	}
	return n.avroType
}

// soleBranch returns the position of a union's only branch other than null, or -1.
func (n *node) soleBranch() int {
	switch {
	case len(n.branches) == 1 && n.nullBranch < 0:
		return 0
	case len(n.branches) == 2 && n.nullBranch >= 0:
		return 1 - n.nullBranch
	default:
		return -1
	}
}

func inField(name string, err error) error { return fmt.Errorf("field %q: %w", name, err) }

// intParameter returns a parameter that is a whole number, and whether it is one.
func intParameter(s *schema.Schema, name string) (int, bool) {
	n, err := strconv.Atoi(s.Parameter(name))
	return n, err == nil
}
