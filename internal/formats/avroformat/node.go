package avroformat

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/avro"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/formats/connectjson"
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

// parseSchema parses text, which may use the types that the referenced schemas define.
func parseSchema(text string, referenced []string) (*node, error) {
	var known avro.SchemaCache
	for _, other := range referenced {
		if _, err := known.Parse(other); err != nil {
			return nil, fmt.Errorf("a schema that it refers to: %w", err)
		}
	}
	parsed, err := known.Parse(text)
	if err != nil {
		return nil, err
	}
	root := parsed.Root()
	c := compiler{definitions: map[string]*avro.SchemaNode{}, named: map[string]*node{}}
	c.collect(root)
	return c.compile(root, "")
}

type compiler struct {
	definitions map[string]*avro.SchemaNode
	named       map[string]*node
}

// fullName returns the name of a named type, and nothing for any other.
func fullName(s *avro.SchemaNode) string {
	switch {
	case !slices.Contains([]string{typeRecord, "error", typeEnum, typeFixed}, s.Type):
		return ""
	case s.Namespace == "" || strings.Contains(s.Name, "."):
		return s.Name
	default:
		return s.Namespace + "." + s.Name
	}
}

func (c *compiler) collect(s *avro.SchemaNode) {
	if s == nil {
		return
	}
	if name := fullName(s); name != "" {
		c.definitions[name] = s
	}
	for i := range s.Fields {
		c.collect(&s.Fields[i].Type)
	}
	for i := range s.Branches {
		c.collect(&s.Branches[i])
	}
	c.collect(s.Items)
	c.collect(s.Values)
}

func (c *compiler) compile(s *avro.SchemaNode, namespace string) (_ *node, err error) {
	name := fullName(s)
	if n := c.named[name]; n != nil {
		return n, nil
	}
	n := &node{avroType: s.Type, name: name, logicalType: s.LogicalType, size: s.Size, nullBranch: -1, connect: connectProperties(s)}
	if name != "" {
		c.named[name], n.place = n, map[string]int{}
	}
	switch s.Type {
	case typeNull, typeBoolean, typeInt, typeLong, typeFloat, typeDouble, typeBytes, typeString, typeFixed:
		n.meaning, err = meaningOf(n, s)
	case typeEnum:
		n.symbols = s.Symbols
		for i, symbol := range s.Symbols {
			n.place[symbol] = i
		}
	case typeArray:
		n.items, err = c.compile(s.Items, namespace)
	case typeMap:
		n.items, err = c.compile(s.Values, namespace)
	case typeUnion:
		err = c.compileBranches(n, s, namespace)
	case typeRecord, "error":
		err = c.compileFields(n, s)
	default:
		for _, candidate := range []string{namespace + "." + s.Type, s.Type} {
			if definition := c.definitions[candidate]; definition != nil {
				return c.compile(definition, "")
			}
		}
		err = fmt.Errorf("the type %q is not defined", s.Type)
	}
	return n, err
}

func (c *compiler) compileBranches(n *node, s *avro.SchemaNode, namespace string) error {
	for i := range s.Branches {
		branch, err := c.compile(&s.Branches[i], namespace)
		if err != nil {
			return err
		}
		if branch.avroType == typeNull {
			n.nullBranch = i
		}
		n.branches = append(n.branches, branch)
	}
	return nil
}

func (c *compiler) compileFields(n *node, s *avro.SchemaNode) error {
	n.avroType = typeRecord
	namespace := n.name[:max(strings.LastIndexByte(n.name, '.'), 0)]
	for i := range s.Fields {
		f := &s.Fields[i]
		member, err := c.compile(&f.Type, namespace)
		if err != nil {
			return inField(f.Name, err)
		}
		n.place[f.Name] = i
		n.fields = append(n.fields, field{f.Name, member, scalarDefault(f)})
	}
	n.isEntry = len(n.fields) == 2 && n.fields[0].name == "key" && n.fields[1].name == "value" &&
		(n.name == confluentNamespace+"."+mapEntry || s.Props[internalProperty] == mapEntry)
	n.isDecimal = n.connect.Name == connectjson.VariableScaleDecimal && len(n.fields) == 2 &&
		n.fields[0].avroType == typeInt && n.fields[1].avroType == typeBytes
	return nil
}

func inField(name string, err error) error { return fmt.Errorf("field %q: %w", name, err) }

func scalarDefault(f *avro.SchemaField) value.Value {
	switch d := f.Default.(type) {
	case bool:
		return value.Bool(d)
	case int32:
		return value.Int32(d)
	case int64:
		return value.Int64(d)
	case float32:
		return value.Double(widenFloat(d))
	case float64:
		return value.Double(d)
	case string:
		return value.String(d)
	case []byte:
		return value.Binary(string(d))
	default:
		return value.Value{}
	}
}

func connectProperties(s *avro.SchemaNode) schema.Schema {
	connect := schema.Schema{Doc: s.Doc}
	connect.Name, _ = s.Props[nameProperty].(string)
	if doc, found := s.Props[docProperty].(string); found {
		connect.Doc = doc
	}
	if version, found := s.Props[versionProperty].(int64); found {
		connect.Version = int32(version)
	}
	if narrow, _ := s.Props[typeProperty].(string); s.Type == typeInt && (narrow == string(schema.Int8) || narrow == string(schema.Int16)) {
		connect.Type = schema.Type(narrow)
	}
	parameters, _ := s.Props[parametersProperty].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		connect.Parameters = append(connect.Parameters, schema.Parameter{Name: name, Value: fmt.Sprint(parameters[name])})
	}
	return connect
}

// intParameter returns a parameter that is a whole number, and whether it is one.
func intParameter(s *schema.Schema, name string) (int, bool) {
	n, err := strconv.Atoi(s.Parameter(name))
	return n, err == nil
}
