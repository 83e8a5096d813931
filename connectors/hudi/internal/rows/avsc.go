package rows

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

const (
	avroNull  = "null"
	avroUnion = "union"
	// untypedProperty marks a Type that is untyped. Readers pass over it.
	untypedProperty = "streamctl.untyped"
)

// anyNames lets in the names that Java does, such as a namespace with a hyphen.
var anyNames = avro.WithLaxNames(nil)

var errTooDeep = fmt.Errorf("it is recursive, or nested deeper than the limit of %d levels", maxDepth)

// Parse reads the Avro schema of a table or of a file in it, keeping all that its encoding depends on.
func Parse(text string) (*Type, error) {
	parsed, err := avro.Parse(text, anyNames)
	if err != nil {
		return nil, err
	}
	p := parser{named: map[string]*Type{}, left: 2 * maxColumns}
	t, err := p.parse(parsed.Root(), "", 0)
	if err == nil && (t.kind != Record || t.nullable) {
		return nil, errors.New("a table's schema must be a record")
	}
	return t, err
}

type parser struct {
	named map[string]*Type
	// left counts down the columns, with each use of a named type spelled out.
	left int
}

func (p *parser) parse(n *avro.SchemaNode, namespace string, depth int) (_ *Type, err error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	if n.Type == avroUnion {
		return p.union(n.Branches, namespace, depth)
	}
	kind := slices.Index(kindNames, n.Type)
	if kind < 0 {
		return p.reference(n.Type, namespace)
	}
	t := &Type{kind: Kind(kind), size: n.Size, symbols: n.Symbols}
	t.untyped = t.kind == String && n.Props[untypedProperty] != nil
	switch c, isClock := clocks[n.LogicalType]; {
	case isClock && c.kind == t.kind, n.LogicalType == logicalDate && t.kind == Int:
		t.logical = n.LogicalType
	case n.LogicalType == logicalDecimal && n.Precision > 0 && (t.kind == Bytes || t.kind == Fixed):
		t.logical, t.precision, t.scale = logicalDecimal, n.Precision, n.Scale
	}
	if t.kind == Record || t.kind == Fixed || t.kind == Enum {
		t.name = n.Name
		if n.Namespace != "" && !strings.Contains(n.Name, ".") {
			t.name = n.Namespace + "." + n.Name
		}
	}
	switch t.kind {
	case Record:
		t, err = p.record(t, n.Fields, depth)
	case Array, Map:
		t.items, err = p.parse(cmp.Or(n.Items, n.Values), namespace, depth+1)
	default:
		err = p.spend(1)
	}
	if err == nil && t.name != "" {
		p.named[t.name] = t
	}
	return t, err
}

func (p *parser) spend(columns int) error {
	if p.left -= columns; p.left < 0 {
		return errTooWide
	}
	return nil
}

func (p *parser) reference(name, namespace string) (*Type, error) {
	if name == avroNull {
		return nil, errors.New("a column cannot have the type null")
	}
	t := cmp.Or(p.named[namespace+"."+name], p.named[name])
	if t == nil {
		return nil, errTooDeep
	}
	return t, p.spend(t.columns())
}

func (p *parser) union(branches []avro.SchemaNode, namespace string, depth int) (*Type, error) {
	if len(branches) != 2 || branches[0].Type != avroNull && branches[1].Type != avroNull {
		return nil, errors.New("a union must be of null and one other type")
	}
	other, nullLast := &branches[1], branches[1].Type == avroNull
	if nullLast {
		other = &branches[0]
	}
	t, err := p.parse(other, namespace, depth)
	if err != nil {
		return nil, err
	}
	optional := *t
	optional.nullable, optional.nullLast = true, nullLast
	return &optional, nil
}

func (p *parser) record(t *Type, members []avro.SchemaField, depth int) (*Type, error) {
	if len(members) == 0 && depth > 0 {
		return nil, errors.New("a record needs a field")
	}
	namespace, _ := splitName(t.name)
	fields := make([]field, len(members))
	for i := range members {
		m := &members[i]
		member, err := p.parse(&m.Type, namespace, depth+1)
		fields[i] = (field{name: m.Name, Type: member})
		if err == nil && m.Default != nil {
			fields[i].fallback, err = parseFallback(m, member)
		}
		if err != nil {
			return nil, inField(m.Name, err)
		}
	}
	return t.withFields(fields), nil
}

func parseFallback(m *avro.SchemaField, of *Type) (*fallback, error) {
	// The library fills in the default of a field that a record lacks.
	holder := avro.SchemaNode{Type: kindNames[Record], Name: "streamctl_default", Fields: []avro.SchemaField{*m}}
	s, err := holder.Schema(anyNames)
	if err != nil {
		return nil, err
	}
	datum, err := s.Encode(map[string]any{})
	return &fallback{m.Default, datum, of}, err
}

func splitName(full string) (namespace, name string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}

// Avro returns the schema as JSON.
func (t *Type) Avro() (string, error) {
	root := t.node("", map[string]avro.SchemaNode{})
	built, err := root.Schema(anyNames)
	if err != nil {
		return "", fmt.Errorf("the table's columns have no Avro schema: %w", err)
	}
	return built.String(), nil
}

// node names types as Spark does: a record after its field, and a decimal "fixed" under that.
// defined holds the records so far, by name.
func (t *Type) node(place string, defined map[string]avro.SchemaNode) avro.SchemaNode {
	n := avro.SchemaNode{Type: kindNames[t.kind], LogicalType: t.logical, Precision: t.precision, Scale: t.scale, Size: t.size, Symbols: t.symbols}
	switch t.kind {
	case Record:
		name := cmp.Or(t.name, place)
		n = t.recordNode(name, defined)
		// Two uses of one record part ways when a field is added to either.
		if earlier, taken := defined[name]; taken && !reflect.DeepEqual(earlier, n) {
			name, n = place, t.recordNode(place, defined)
		}
		defined[name] = n
	case Fixed, Enum:
		n.Namespace, n.Name = splitName(cmp.Or(t.name, place+".fixed"))
	case Array:
		n.Items = new(t.items.node(place, defined))
	case Map:
		n.Values = new(t.items.node(place, defined))
	default:
		if t.untyped {
			n.Props = map[string]any{untypedProperty: true}
		}
	}
	if !t.nullable {
		return n
	}
	branches := []avro.SchemaNode{{Type: avroNull}, n}
	if t.nullLast {
		slices.Reverse(branches)
	}
	return avro.SchemaNode{Type: avroUnion, Branches: branches}
}

func (t *Type) recordNode(name string, defined map[string]avro.SchemaNode) avro.SchemaNode {
	n := avro.SchemaNode{Type: kindNames[Record]}
	n.Namespace, n.Name = splitName(name)
	for _, f := range t.fields {
		member := avro.SchemaField{Name: f.name, Type: f.node(name+"."+f.name, defined), HasDefault: f.nullable && !f.nullLast}
		if f.fallback != nil {
			member.Default, member.HasDefault = f.fallback.given, true
		}
		n.Fields = append(n.Fields, member)
	}
	return n
}
