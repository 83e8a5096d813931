package coltype

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/internal/words"
)

var (
	errNotUTF8 = errors.New("the text is not UTF-8")
	errNUL     = errors.New("the text holds a NUL character, which the database cannot store")
)

// escapes holds, for each byte that cannot stand for itself, what follows the backslash.
var escapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// AppendText appends text as a field.
func AppendText(dst []byte, text string) ([]byte, error) {
	var high words.Marks
	for at := 0; at < len(text); {
		w := words.Head(text[at:])
		n := (w.Below(' ') | w.Equal('\\')).First()
		dst, at, high = w.AppendTo(dst)[:len(dst)+n], at+n, high|w.NotASCII()
		if n == words.Size || at == len(text) {
			continue
		}
		switch c := text[at]; {
		case c == 0:
			return dst, errNUL
		case escapes[c] == 0:
			dst = append(dst, c)
		default:
			dst = append(dst, '\\', escapes[c])
		}
		at++
	}
	if high != 0 && !utf8.ValidString(text) {
		return dst, errNotUTF8
	}
	return dst, nil
}

// appendUsual appends the value's JSON, without the quotes if that is a string.
func appendUsual(dst []byte, v value.Value) ([]byte, error) {
	if v.Kind() == value.KindString {
		return append(dst, v.Text()...), nil
	}
	start := len(dst)
	dst, err := jsonvalue.Append(dst, v)
	if err != nil || dst[start] != '"' {
		return dst, err
	}
	text := string(dst[start+1 : len(dst)-1])
	if strings.Contains(text, `\`) {
		err = json.Unmarshal(dst[start:], &text)
	}
	return append(dst[:start], text...), err
}

// octalByte is how the type "char" prints a byte that is not ASCII.
var octalByte = regexp.MustCompile(`^\\[0-3][0-7][0-7]$`)

// appendCharacters refuses the text that the database would cut. It leaves it to the database to refuse other text that is too long.
func (t *Type) appendCharacters(dst []byte, v value.Value, s *schema.Schema) (_ []byte, err error) {
	start := len(dst)
	if s.Logical() == schema.LogicalBits && v.Kind() == value.KindBinary {
		dst, err = appendPaddedBits(dst, v, s, bitLength(s))
	} else if err = checkMembers(v, false); err == nil {
		dst, err = appendUsual(dst, v)
	}
	const longestName = 63
	switch text, most := dst[start:], t.modifier-modifierHeader; {
	case err != nil:
	case t.name == "name" && len(text) > longestName, t.name == "char" && len(text) > 1 && !octalByte.Match(text):
		err = fmt.Errorf("the type %s would cut off text of %d bytes; change the column's type", t.name, len(text))
	case most < 0 || utf8.RuneCount(text) <= most:
	case t.Maker != User:
		err = t.widenTo(sqlText)
	case t.Class == Text && text[len(text)-1] == ' ':
		err = fmt.Errorf("the text is too long for varchar(%d), which would cut off its last spaces; trim it with a map, or widen the column", most)
	}
	return dst, err
}

var usualUUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// appendOther is for the types whose input functions refuse all that they cannot keep.
func (t *Type) appendOther(dst []byte, v value.Value, s *schema.Schema) ([]byte, error) {
	switch text := v.Text(); {
	case v.Kind() == value.KindBinary && !v.IsUUID():
		return dst, t.mismatch(v, s) // Its Base64 could pass for something else.
	case t.Maker != FromRows, schema.Cover(s, v).Logical() == t.holds().Logical():
	case t.name == "uuid" && usualUUID.MatchString(text), t.Class == boolean && (text == "true" || text == "false"):
	default:
		return dst, t.outgrownBy(v, s)
	}
	return appendUsual(dst, v)
}
