package avro

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/avro"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// defaultPrecision is what Confluent's converter gives a decimal that states none.
const defaultPrecision = 64

var (
	errFieldName = errors.New("an Avro name has only letters, digits and _, and starts with no digit; rename the field with map")
	avroName     = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	notInName    = regexp.MustCompile(`[^\w.]`)

	avroTypes = map[schema.Type]string{
		nullType: typeNull, schema.Boolean: typeBoolean, schema.Int8: typeInt, schema.Int16: typeInt, schema.Int32: typeInt, schema.Int64: typeLong,
		schema.Float: typeFloat, schema.Double: typeDouble, schema.String: typeString, schema.Bytes: typeBytes,
		schema.Struct: typeRecord, schema.Array: typeArray, schema.Map: typeMap,
	}
)

// derive returns the text of the Avro schema for values of s.
func derive(s *schema.Schema) (string, error) {
	d := deriver{defined: map[string]schema.Schema{}}
	root, err := d.derive(s, "Row", false)
	if err != nil {
		return "", err
	}
	built, err := root.Schema()
	if err != nil {
		return "", fmt.Errorf("the record's schema has no Avro form: %w; set avro_schema", err)
	}
	return built.String(), nil
}

type deriver struct {
	// defined holds the schema that each full name stands for.
	defined map[string]schema.Schema
}

// derive names a type that has no name after path. A union starts with the type of its default.
func (d *deriver) derive(s *schema.Schema, path string, hasDefault bool) (avro.SchemaNode, error) {
	n, err := d.required(s, path)
	if err != nil || !s.Optional || n.Type == typeNull {
		return n, err
	}
	branches := n.Branches
	if n.Type != typeUnion {
		branches = []avro.SchemaNode{n}
	}
	nullAt := 0
	if hasDefault {
		nullAt = len(branches)
	}
	return avro.SchemaNode{Type: typeUnion, Branches: slices.Insert(branches, nullAt, avro.SchemaNode{Type: typeNull})}, nil
}

// required returns the type of the values of s other than null.
func (d *deriver) required(s *schema.Schema, path string) (n avro.SchemaNode, err error) {
	if s.Type == schema.Struct && s.Name == unionName {
		return d.union(s, path)
	}
	n, name := outline(s)
	if n.Type == typeRecord || n.Type == typeEnum || n.Type == typeFixed {
		full, isNew := d.claim(cmp.Or(name, path), s)
		if !isNew {
			return avro.SchemaNode{Type: full}, nil
		}
		dot := strings.LastIndexByte(full, '.')
		n.Namespace, n.Name, path = full[:max(dot, 0)], full[dot+1:], full
	}
	var inner avro.SchemaNode
	switch {
	case n.Type == typeRecord:
		n.Fields, err = d.fields(s.Fields, path)
	case n.Type == typeArray:
		inner, err = d.derive(s.Items, path, false)
		n.Items = &inner
	case n.Type == typeMap && s.Keys.Type == schema.String:
		inner, err = d.derive(s.Values, path, false)
		n.Values = &inner
	case n.Type == typeMap:
		entry := &schema.Schema{Type: schema.Struct, Fields: []schema.Field{{Name: "key", Schema: s.Keys}, {Name: "value", Schema: s.Values}}}
		if inner, err = d.required(entry, path+mapEntry); inner.Type == typeRecord {
			inner.Props[internalProperty] = mapEntry
		}
		n.Type, n.Items = typeArray, &inner
	}
	return n, err
}

func (d *deriver) union(s *schema.Schema, path string) (avro.SchemaNode, error) {
	n := avro.SchemaNode{Type: typeUnion}
	for _, f := range s.Fields {
		branch, err := d.required(f.Schema, path)
		if err != nil {
			return n, inField(f.Name, err)
		}
		n.Branches = append(n.Branches, branch)
	}
	return n, nil
}

func (d *deriver) fields(members []schema.Field, path string) ([]avro.SchemaField, error) {
	fields := make([]avro.SchemaField, len(members))
	for i, member := range members {
		if !avroName.MatchString(member.Name) {
			return nil, inField(member.Name, errFieldName)
		}
		f := &fields[i]
		f.Name = member.Name
		err := setDefault(f, member.Schema)
		if err == nil {
			f.Type, err = d.derive(member.Schema, path+"_"+member.Name, f.Default != nil)
		}
		if err != nil {
			return nil, inField(member.Name, err)
		}
	}
	return fields, nil
}

// claim returns a valid full name for s, and whether it has yet to be defined.
// Avro allows one definition for a name, so a second gets a number.
func (d *deriver) claim(wanted string, s *schema.Schema) (full string, isNew bool) {
	parts := strings.Split(notInName.ReplaceAllString(wanted, "_"), ".")
	for i, part := range parts {
		if !avroName.MatchString(part) {
			parts[i] = "_" + part
		}
	}
	wanted = strings.Join(parts, ".")
	definition := *s
	definition.Optional, definition.Default = false, value.Value{}
	full = wanted
	for number := 2; ; number++ {
		earlier, taken := d.defined[full]
		if !taken {
			d.defined[full] = definition
			return full, true
		}
		if reflect.DeepEqual(earlier, definition) {
			return full, false
		}
		full = wanted + strconv.Itoa(number)
	}
}

// outline returns the type for s without its name and the types inside it, and the name that it should have.
func outline(s *schema.Schema) (n avro.SchemaNode, name string) {
	n = avro.SchemaNode{Type: avroTypes[s.Type], LogicalType: s.Parameter(logicalTypeParameter), Props: properties(s)}
	name = s.Name
	if size, isFixed := intParameter(s, sizeParameter); isFixed {
		n.Type, n.Size, name = typeFixed, size, s.Parameter(nameParameter)
	}
	if enum := s.Parameter(enumParameter); enum != "" && s.Type == schema.String {
		n.Type, name = typeEnum, enum
		for _, p := range s.Parameters {
			if isSymbol(p) {
				n.Symbols = append(n.Symbols, p.Value)
			}
		}
	}
	if scale, fixed := s.Scale(); fixed && s.Logical() == schema.LogicalDecimal && scale >= 0 {
		n.LogicalType, n.Scale, n.Precision = logicalDecimal, scale, max(cmp.Or(s.Precision(), defaultPrecision), scale)
	}
	for _, t := range temporals {
		if n.LogicalType != "" && n.LogicalType == t.logicalType || t.counts(s) {
			n.Type, n.LogicalType = t.avroType, t.logicalType
			break
		}
	}
	return n, name
}

// properties returns what Confluent's converter needs to restore s.
func properties(s *schema.Schema) map[string]any {
	props, parameters := map[string]any{}, map[string]any{}
	for _, p := range s.Parameters {
		if p.Name != nameParameter && p.Name != logicalTypeParameter {
			parameters[p.Name] = p.Value
		}
	}
	if len(parameters) > 0 {
		props[parametersProperty] = parameters
	}
	// Beside a logical type of Avro's own, the name would promise a type that Connect stores otherwise.
	if s.Name != "" && s.Parameter(logicalTypeParameter) == "" {
		props[nameProperty] = s.Name
	}
	if s.Version != 0 {
		props[versionProperty] = int64(s.Version)
	}
	if s.Doc != "" {
		props[docProperty] = s.Doc
	}
	if s.Type == schema.Int8 || s.Type == schema.Int16 {
		props[typeProperty] = string(s.Type)
	}
	return props
}

// setDefault gives f the default of s if that is a scalar, or else null if s is optional.
// A default only serves readers of older messages; it is never written in place of a value.
func setDefault(f *avro.SchemaField, s *schema.Schema) error {
	f.HasDefault = s.Optional
	outlined, _ := outline(s)
	n := &node{avroType: outlined.Type, logicalType: outlined.LogicalType, size: outlined.Size, connect: *s}
	v := s.Default
	if _, isScalar := storedKinds[n.avroType]; !isScalar || !v.Present() {
		return nil
	}
	logical, err := meaningOf(n, decimal{precision: outlined.Precision, scale: outlined.Scale})
	if logical != nil {
		v, err = logical.lower(v)
	}
	if err != nil {
		return fmt.Errorf("its default: %w", err)
	}
	switch v.Kind() {
	case value.KindBool:
		f.Default = v.Bool()
	case value.KindInt32, value.KindInt64:
		f.Default = v.Int()
	case value.KindDouble:
		if !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0) {
			f.Default = v.Float()
		}
	case value.KindString:
		f.Default = v.Text()
	case value.KindBinary:
		_, bytes := v.Binary()
		f.Default = []byte(bytes)
	default:
	}
	f.HasDefault = f.HasDefault || f.Default != nil
	return nil
}
