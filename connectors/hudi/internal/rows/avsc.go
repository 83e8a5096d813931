package rows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

const (
	avroNull  = "null"
	avroUnion = "union"
)

var errTooDeep = fmt.Errorf("it is recursive, or nested deeper than the limit of %d levels", maxDepth)

// Parse reads the Avro schema of a table or of a file in it, keeping all that its encoding depends on.
func Parse(text string) (*Type, error) {
	parsed, err := avro.Parse(text)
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
	switch c, isClock := clocks[n.LogicalType]; {
	case isClock && c.kind == t.kind, n.LogicalType == logicalDate && t.kind == Int:
		t.logical = n.LogicalType
	case n.LogicalType == logicalDecimal && n.Precision > 0 && (t.kind == Bytes || t.kind == Fixed):
		t.logical, t.precision, t.scale = logicalDecimal, n.Precision, n.Scale
	}
	if t.kind == Record || t.kind == Fixed || t.kind == Enum {
		if t.name = n.Name; n.Namespace != "" && !strings.Contains(n.Name, ".") {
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
		if err != nil {
			return nil, inField(m.Name, err)
		}
		fields[i] = field{m.Name, member, m.Default}
	}
	return t.withFields(fields), nil
}

func splitName(full string) (namespace, name string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}

// Avro returns the schema as JSON.
func (t *Type) Avro() (string, error) {
	root := t.node("")
	built, err := root.Schema()
	if err != nil {
		return "", fmt.Errorf("the table's columns have no Avro schema: %w", err)
	}
	return built.String(), nil
}

// node names types as Spark does: a record after its field, and a decimal "fixed" under that.
func (t *Type) node(place string) avro.SchemaNode {
	n := avro.SchemaNode{Type: kindNames[t.kind], LogicalType: t.logical, Precision: t.precision, Scale: t.scale, Size: t.size, Symbols: t.symbols}
	switch t.kind {
	case Record:
		name := cmp.Or(t.name, place)
		n.Namespace, n.Name = splitName(name)
		for _, f := range t.fields {
			n.Fields = append(n.Fields, avro.SchemaField{
				Name: f.name, Type: f.node(name + "." + f.name), Default: f.fallback, HasDefault: f.fallback != nil || f.nullable && !f.nullLast,
			})
		}
	case Fixed, Enum:
		n.Namespace, n.Name = splitName(cmp.Or(t.name, place+".fixed"))
	case Array:
		n.Items = new(t.items.node(place))
	case Map:
		n.Values = new(t.items.node(place))
	default:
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
