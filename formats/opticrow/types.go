package opticrow

import (
	"fmt"
	"strconv"
	"strings"

	"streamctl/engine/value"
)

// family is a group of MarkLogic's types whose values are read alike.
type family uint8

const (
	// Text also covers dates and times, whose zone may come and go within one column.
	textFamily family = iota
	integerFamily
	decimalFamily
	doubleFamily
	booleanFamily
	jsonFamily
	nullFamily
)

func familyOf(typ string) family {
	switch strings.TrimPrefix(typ, "xs:") {
	case "integer", "long", "int", "short", "byte", "unsignedLong", "unsignedInt", "unsignedShort", "unsignedByte",
		"positiveInteger", "negativeInteger", "nonPositiveInteger", "nonNegativeInteger":
		return integerFamily
	case "decimal":
		return decimalFamily
	case "double", "float":
		return doubleFamily
	case "boolean":
		return booleanFamily
	case "object", "array", "number":
		return jsonFamily
	case "null":
		return nullFamily
	default:
		return textFamily
	}
}

// holdsText reports whether an empty XML cell of this type is an empty string, as opposed to null.
func holdsText(typ string) bool { return typ != "" && familyOf(typ) == textFamily }

// isTypeName tells a cell with a type from a document that has members named type and value.
func isTypeName(typ string) bool {
	switch typ {
	case "null", "object", "array", "number", "boolean", "element", "text", "document", "binary", "comment", "processing-instruction":
		return true
	default:
		return strings.Contains(typ, ":")
	}
}

// typed gives a cell the kind of value that its type names.
func (d *decoder) typed(c cell) (value.Value, error) {
	f, text := familyOf(c.typ), strings.TrimSpace(c.value.Text())
	switch kind := c.value.Kind(); {
	case kind == value.KindInt64 && (f == decimalFamily || f == doubleFamily):
		text = strconv.FormatInt(c.value.Int(), 10)
	case kind == value.KindNumber && f == doubleFamily:
	case kind != value.KindString || f == textFamily:
		return c.value, nil
	}
	switch f {
	case jsonFamily:
		return d.json.Parse(text)
	case booleanFamily:
		if text == "true" || text == "1" || text == "false" || text == "0" {
			return value.Bool(text == "true" || text == "1"), nil
		}
	case doubleFamily:
		if n, err := strconv.ParseFloat(text, 64); err == nil {
			return value.Double(n), nil
		}
	case integerFamily, decimalFamily:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && f == integerFamily {
			return value.Int64(n), nil
		}
		if d, err := value.ParseDecimal(text); err == nil {
			return d.Value(), nil
		}
	default:
	}
	return value.Value{}, fmt.Errorf("%.40q is no %s", text, c.typ)
}
