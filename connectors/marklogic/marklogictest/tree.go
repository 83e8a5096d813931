package marklogictest

import (
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type shape uint8

const (
	literalShape shape = iota
	callShape
	listShape
	objectShape
)

// A node is part of a plan, however that was written. The zero value is the literal null.
type node struct {
	shape   shape
	literal value
	// name is a call's function, such as "op.order-by" or "xs.dateTime".
	name string
	// items are a call's arguments, a list's elements or an object's values.
	items []node
	keys  []string
}

// chainName is the call whose arguments are the steps of a plan.
const chainName = "op.operators"

func call(name string, args ...node) node { return node{shape: callShape, name: name, items: args} }

func literal(v value) node { return node{literal: v} }

// numberLiteral reads a number as JavaScript does: digits that a double cannot hold are lost.
func numberLiteral(text string) (node, error) {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return node{}, invalidPlan("%s is not a number", text)
	}
	if f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return literal(integerValue(int64(f))), nil
	}
	v, err := dataTypes["double"].cast(strconv.FormatFloat(f, 'g', -1, 64))
	return literal(v), err
}

func (n node) isNull() bool { return n.shape == literalShape && n.literal.kind == nullKind }

// asList returns the items of an argument, where one may stand bare and null is none.
func (n node) asList() []node {
	switch {
	case n.shape == listShape:
		return n.items
	case n.isNull():
		return nil
	default:
		return []node{n}
	}
}

// arg returns an argument, or null if it was left out.
func (n node) arg(i int) node {
	if i >= len(n.items) {
		return node{}
	}
	return n.items[i]
}

// text returns the string that n is, bare or wrapped as Java's client wraps it.
func (n node) text() (string, bool) {
	if n.name == "xs.string" && len(n.items) == 1 {
		return n.items[0].text()
	}
	return n.literal.text, n.literal.kind == stringKind
}

func (n node) stringArg(i int) (string, error) {
	text, ok := n.arg(i).text()
	if !ok {
		return "", invalidPlan("argument %d of %s must be a string", i+1, n.name)
	}
	return text, nil
}

func (n node) checkArgCount(least, most int) error {
	if len(n.items) < least || len(n.items) > most {
		return invalidPlan("%s cannot take %d arguments", n.name, len(n.items))
	}
	return nil
}

// field returns an object's value for key, or null.
func (n node) field(key string) node {
	if i := slices.Index(n.keys, key); i >= 0 {
		return n.items[i]
	}
	return node{}
}

// parseSerialized returns the steps of a plan in JSON.
func parseSerialized(text string) ([]node, error) {
	if !json.Valid([]byte(text)) {
		return nil, refusal(http.StatusBadRequest, "XDMP-JSONDOC", "Document is not JSON")
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	root, err := decodeNode(decoder)
	if err != nil {
		return nil, err
	}
	plan := root.field("$optic")
	if plan.name != chainName {
		return nil, invalidPlan(`a plan must be {"$optic":{"ns":"op","fn":"operators","args":[...]}}`)
	}
	return plan.items, nil
}

func decodeNode(decoder *json.Decoder) (node, error) {
	token, err := decoder.Token()
	if err != nil {
		return node{}, err
	}
	switch token := token.(type) {
	case string:
		return literal(stringValue(token)), nil
	case bool:
		return literal(booleanValue(token)), nil
	case json.Number:
		return numberLiteral(token.String())
	case json.Delim:
		return decodeMembers(decoder, token)
	default:
		return node{}, nil
	}
}

// decodeMembers reads the rest of an array or an object.
func decodeMembers(decoder *json.Decoder, opening json.Delim) (node, error) {
	n := node{shape: listShape}
	if opening == '{' {
		n.shape = objectShape
	}
	for decoder.More() {
		item, err := decodeNode(decoder)
		if err != nil {
			return node{}, err
		}
		if n.shape == objectShape && len(n.keys) == len(n.items) {
			n.keys = append(n.keys, item.literal.text)
		} else {
			n.items = append(n.items, item)
		}
	}
	namespace, hasNamespace := n.field("ns").text()
	function, hasFunction := n.field("fn").text()
	if args := n.field("args"); hasNamespace && hasFunction && args.shape == listShape {
		n = call(namespace+"."+function, args.items...)
	}
	_, err := decoder.Token()
	return n, err
}
