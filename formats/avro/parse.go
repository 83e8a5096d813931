package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// typeError is a record under another name.
const typeError = "error"

// parseSchema parses text, which may use the types that the referenced schemas define. It checks only
// what decides a message's bytes: registries hold schemas whose names and defaults break the specification.
func parseSchema(text string, referenced []string) (*node, error) {
	p := parser{definitions: map[string]attributes{}, named: map[string]*node{}}
	for _, other := range referenced {
		if _, err := p.load(other); err != nil {
			return nil, fmt.Errorf("a schema that it refers to: %w", err)
		}
	}
	root, err := p.load(text)
	if err != nil {
		return nil, err
	}
	return p.compile(root, "")
}

type parser struct {
	// Both go by full names.
	definitions map[string]attributes
	named       map[string]*node
}

// attributes is a JSON object in a schema. One of the wrong type counts as absent.
type attributes map[string]any

func attributesOf(parsed any) attributes {
	object, _ := parsed.(map[string]any)
	return object
}

func (a attributes) text(name string) string {
	text, _ := a[name].(string)
	return text
}

func (a attributes) integer(name string) (int, bool) {
	number, _ := a[name].(json.Number)
	n, err := strconv.ParseInt(number.String(), 10, 32)
	if err != nil {
		return 0, false
	}
	return int(n), true
}

func (a attributes) list(name string) ([]any, error) {
	items, isList := a[name].([]any)
	if !isList {
		return nil, fmt.Errorf("a type %s has no list of %s", a.text("type"), name)
	}
	return items, nil
}

// fullName returns the name of a named type that is defined in a namespace, and nothing for any other type.
func (a attributes) fullName(namespace string) string {
	if own, isSet := a["namespace"].(string); isSet {
		namespace = own
	}
	if !slices.Contains([]string{typeRecord, typeError, typeEnum, typeFixed}, a.text("type")) || a.text("name") == "" {
		return ""
	}
	return qualify(a.text("name"), namespace)
}

func qualify(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func namespaceOf(fullName string) string {
	return fullName[:max(strings.LastIndexByte(fullName, '.'), 0)]
}

// load returns the JSON of a schema, and notes the types that it defines.
func (p *parser) load(text string) (root any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&root); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows its JSON")
	}
	return root, p.collect(root, "")
}

func (p *parser) collect(parsed any, namespace string) error {
	inner, _ := parsed.([]any)
	a := attributesOf(parsed)
	if name := a.fullName(namespace); name != "" {
		if earlier := p.definitions[name]; earlier != nil && !reflect.DeepEqual(earlier, a) {
			return fmt.Errorf("the type %q is defined in two ways", name)
		}
		p.definitions[name], namespace = a, namespaceOf(name)
	}
	switch a.text("type") {
	case typeRecord, typeError:
		fields, _ := a["fields"].([]any)
		for _, f := range fields {
			inner = append(inner, attributesOf(f)["type"])
		}
	case typeArray:
		inner = []any{a["items"]}
	case typeMap:
		inner = []any{a["values"]}
	}
	for _, part := range inner {
		if err := p.collect(part, namespace); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) compile(parsed any, namespace string) (*node, error) {
	a := attributesOf(parsed)
	switch parsed := parsed.(type) {
	case []any:
		return p.compileUnion(parsed, namespace)
	case string:
		a = attributes{"type": parsed}
	}
	n := newNode(a, "")
	var err error
	switch n.avroType {
	case typeNull, typeBoolean, typeInt, typeLong, typeFloat, typeDouble, typeBytes, typeString:
		n.meaning, err = meaningOf(n, a.decimal())
	case typeArray:
		n.items, err = p.compile(a["items"], namespace)
	case typeMap:
		n.items, err = p.compile(a["values"], namespace)
	case typeRecord, typeError, typeEnum, typeFixed:
		if name := a.fullName(namespace); name != "" {
			return p.compileNamed(name)
		}
		err = fmt.Errorf("a type %s has no name", n.avroType)
	case "":
		err = errors.New("a type is missing")
	default:
		for _, name := range []string{qualify(n.avroType, namespace), n.avroType} {
			if p.definitions[name] != nil {
				return p.compileNamed(name)
			}
		}
		err = fmt.Errorf("the type %q is not defined", n.avroType)
	}
	return n, err
}

func newNode(a attributes, name string) *node {
	return &node{avroType: a.text("type"), name: name, logicalType: a.text("logicalType"), nullBranch: -1, connect: a.connectProperties()}
}

func (a attributes) decimal() (stated decimal) {
	stated.precision, _ = a.integer("precision")
	stated.scale, _ = a.integer(scaleParameter)
	return stated
}

func (p *parser) compileNamed(name string) (n *node, err error) {
	if n = p.named[name]; n != nil {
		return n, nil
	}
	a := p.definitions[name]
	n = newNode(a, name)
	p.named[name], n.place = n, map[string]int{}
	switch n.avroType {
	case typeFixed:
		var hasSize bool
		if n.size, hasSize = a.integer("size"); !hasSize || n.size < 0 {
			return nil, fmt.Errorf("the fixed type %q has no valid size", name)
		}
		n.meaning, err = meaningOf(n, a.decimal())
	case typeEnum:
		err = n.addSymbols(a)
	default:
		err = p.compileFields(n, a)
	}
	return n, err
}

func (n *node) addSymbols(a attributes) error {
	symbols, err := a.list("symbols")
	for i, item := range symbols {
		symbol, isText := item.(string)
		if _, twice := n.place[symbol]; twice || !isText {
			return fmt.Errorf("the symbols of %q are not distinct strings", n.name)
		}
		n.place[symbol], n.symbols = i, append(n.symbols, symbol)
	}
	return err
}

func (p *parser) compileUnion(branches []any, namespace string) (*node, error) {
	n, labels := &node{avroType: typeUnion, nullBranch: -1}, map[string]bool{}
	for i, parsed := range branches {
		branch, err := p.compile(parsed, namespace)
		switch {
		case err != nil:
			return nil, err
		case branch.avroType == typeUnion:
			return nil, errors.New("a union is a branch of another")
		case labels[branch.label()]:
			return nil, fmt.Errorf("a union has the branch %q twice", branch.label())
		case branch.avroType == typeNull:
			n.nullBranch = i
		}
		labels[branch.label()], n.branches = true, append(n.branches, branch)
	}
	return n, nil
}

func (p *parser) compileFields(n *node, a attributes) error {
	n.avroType = typeRecord
	fields, err := a.list("fields")
	for i, parsed := range fields {
		f := attributesOf(parsed)
		name, isNamed := f["name"].(string)
		if _, twice := n.place[name]; twice || !isNamed {
			return fmt.Errorf("the fields of %q do not have distinct names", n.name)
		}
		member, err := p.compile(f["type"], namespaceOf(n.name))
		if err != nil {
			return inField(name, err)
		}
		n.place[name], n.fields = i, append(n.fields, field{name, member, member.scalarDefault(f["default"])})
	}
	n.isEntry = len(n.fields) == 2 && n.fields[0].name == "key" && n.fields[1].name == "value" &&
		(n.name == confluentNamespace+"."+mapEntry || a.text(internalProperty) == mapEntry)
	n.isDecimal = n.declared().Logical() == schema.LogicalDecimal && len(n.fields) == 2 &&
		n.fields[0].avroType == typeInt && n.fields[1].avroType == typeBytes
	return err
}

// scalarDefault returns a default as Avro would store it, or the missing value if it is no scalar of this type.
func (n *node) scalarDefault(parsed any) (stored value.Value) {
	if i := n.soleBranch(); i >= 0 {
		n = n.branches[i]
	}
	switch given := parsed.(type) {
	case bool:
		if n.avroType == typeBoolean {
			return value.Bool(given)
		}
	case json.Number:
		return n.numberDefault(given.String())
	case string:
		_, isSymbol := n.place[given]
		switch {
		case n.avroType == typeString, n.avroType == typeEnum && isSymbol:
			return value.String(given)
		case n.avroType == typeBytes, n.avroType == typeFixed:
			return n.bytesDefault(given)
		case n.avroType == typeFloat, n.avroType == typeDouble:
			return n.numberDefault(given) // NaN and the infinities
		}
	}
	return stored
}

func (n *node) numberDefault(text string) (stored value.Value) {
	integer, integerErr := strconv.ParseInt(text, 10, 64)
	fraction, fractionErr := strconv.ParseFloat(text, 64)
	switch {
	case n.avroType == typeInt && integerErr == nil && n.holds(integer):
		return value.Int32(int32(integer))
	case n.avroType == typeLong && integerErr == nil:
		return value.Int64(integer)
	case n.avroType == typeFloat && fractionErr == nil:
		return value.Float(float32(fraction))
	case n.avroType == typeDouble && fractionErr == nil:
		return value.Double(fraction)
	default:
		return stored
	}
}

// bytesDefault takes each character for a byte.
func (n *node) bytesDefault(text string) (stored value.Value) {
	var bytes []byte
	for _, r := range text {
		if rune(byte(r)) != r {
			return stored
		}
		bytes = append(bytes, byte(r))
	}
	if n.avroType == typeFixed && len(bytes) != n.size {
		return stored
	}
	return value.Binary(string(bytes))
}

func (a attributes) connectProperties() schema.Schema {
	connect := schema.Schema{Name: a.text(nameProperty), Doc: a.text("doc")}
	if doc, found := a[docProperty].(string); found {
		connect.Doc = doc
	}
	if version, found := a.integer(versionProperty); found {
		connect.Version = int32(version)
	}
	if narrow := schema.Type(a.text(typeProperty)); a.text("type") == typeInt && (narrow == schema.Int8 || narrow == schema.Int16) {
		connect.Type = narrow
	}
	parameters := attributesOf(a[parametersProperty])
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		connect.Parameters = append(connect.Parameters, schema.Parameter{Name: name, Value: fmt.Sprint(parameters[name])})
	}
	return connect
}
