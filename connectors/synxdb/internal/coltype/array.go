package coltype

import (
	"errors"
	"fmt"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// appendArray appends an array's literal. Arrays within it are further dimensions, unless the items are JSON.
func (e *Encoder) appendArray(dst []byte, v value.Value, s *schema.Schema, t *Type) (_ []byte, err error) {
	switch {
	case v.Kind() == value.KindString && t.Maker != FromRows:
		return e.appendArrayText(dst, v.Text(), t)
	case v.Kind() != value.KindArray:
		return dst, fmt.Errorf("an array column cannot hold this %s value; convert the field with a map, or change the column's type", schema.Cover(s, v).Label())
	case s != nil:
		s = s.Items
	}
	dst = append(dst, '{')
	start := len(dst)
	for index, item := range v.Fields() {
		if len(dst) > start {
			dst = append(dst, t.delimiter())
		}
		switch at := len(dst); {
		case item.IsNull():
			dst = append(dst, "NULL"...)
		case item.Kind() != value.KindArray || t.Class == jsonText:
			dst, err = e.appendValue(dst, item, s, t)
			dst = quoteFrom(dst, at)
		case item.Get("0").Missing():
			err = errors.New("the database's arrays cannot hold an empty array; give the column the type jsonb")
		default:
			dst, err = e.appendArray(dst, item, s, t)
		}
		if err != nil {
			return dst, fmt.Errorf("item %s: %w", index, err)
		}
	}
	return append(dst, '}'), nil
}

// delimiter returns what stands between the items of an array.
func (t *Type) delimiter() byte {
	switch {
	case t.name == "box":
		return ';'
	case t.Class == spatial:
		return ':'
	}
	return ','
}

var itemEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// quoteFrom puts the end of dst in quotes, as arrays, ranges and hstore read them.
func quoteFrom(dst []byte, start int) []byte {
	escaped := itemEscaper.Replace(string(dst[start:]))
	return append(append(append(dst[:start], '"'), escaped...), '"')
}

var jsonDocument = schema.Of(schema.LogicalJSON)

// appendArrayText holds the items of a literal such as {1,2} to the rules for single values.
func (e *Encoder) appendArrayText(dst []byte, literal string, t *Type) ([]byte, error) {
	bounds, items, found := strings.Cut(literal, "{")
	if !found || t.Class == binaryData {
		return append(dst, literal...), nil // The database refuses it, or reads its own forms of bytes.
	}
	var s *schema.Schema
	if t.Class == jsonText {
		s = jsonDocument
	}
	return rewriteItems(append(append(dst, bounds...), '{'), items, "{}"+string(t.delimiter()), "NULL", func(dst []byte, item string) ([]byte, error) {
		return e.appendValue(dst, value.String(item), s, t)
	})
}

// appendRange holds the bounds of a range or a multirange of times to the rules for single values.
func (t *Type) appendRange(dst []byte, v value.Value) ([]byte, error) {
	if v.Kind() != value.KindString {
		return dst, t.mismatch(v, nil)
	}
	bound := New(knownTypes[t.name].bound, -1, false)
	bound.Settings = t.Settings
	return rewriteItems(dst, v.Text(), "{}[](),", "empty", func(dst []byte, item string) ([]byte, error) {
		return bound.appendTime(dst, value.String(item), nil)
	})
}

const spaces = " \t\n\r\v\f"

// rewriteItems copies a literal's punctuation and its keyword, and has appendItem write each item.
// It does not check the structure, which the database does.
func rewriteItems(dst []byte, literal, punctuation, keyword string, appendItem func([]byte, string) ([]byte, error)) ([]byte, error) {
	for literal != "" {
		if strings.IndexByte(punctuation, literal[0]) >= 0 || strings.IndexByte(spaces, literal[0]) >= 0 {
			dst, literal = append(dst, literal[0]), literal[1:]
			continue
		}
		item, rest, err := cutItem(literal, punctuation)
		if err != nil {
			return dst, err
		}
		if at := len(dst); strings.EqualFold(strings.TrimRight(literal[:len(literal)-len(rest)], spaces), keyword) {
			dst = append(dst, keyword...)
		} else if dst, err = appendItem(dst, item); err == nil {
			dst = quoteFrom(dst, at)
		} else {
			return dst, err
		}
		literal = rest
	}
	return dst, nil
}

var errQuotes = errors.New("the quotes in the text of an array or a range are out of place")

// cutItem reads the item that starts a literal: either all in quotes, or up to the next punctuation and without its last spaces.
func cutItem(literal, punctuation string) (item, rest string, err error) {
	literal, quoted := strings.CutPrefix(literal, `"`)
	var text []byte
	kept := 0
	for i := 0; i < len(literal); i++ {
		switch c := literal[i]; {
		case c == '"' && quoted && !strings.HasPrefix(literal[i+1:], `"`):
			return string(text), literal[i+1:], nil
		case c == '"', c == '\\' && i+1 == len(literal):
			return "", "", errQuotes
		case c == '\\':
			i++
			text = append(text, literal[i])
			kept = len(text)
		case !quoted && strings.IndexByte(punctuation, c) >= 0:
			return string(text[:kept]), literal[i:], nil
		default:
			text = append(text, c)
			if strings.IndexByte(spaces, c) < 0 {
				kept = len(text)
			}
		}
	}
	if quoted {
		return "", "", errQuotes
	}
	return string(text[:kept]), "", nil
}
