package marklogic

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// jsonDecoder reads {"columns":[...],"rows":[...]}. The library frames and checks
// each row; the functions below it then copy text that is known to be valid.
type jsonDecoder struct {
	in     *json.Decoder
	layout layout
	// raw, compact and bare hold the row as it came, without spaces, and without types.
	raw           json.RawMessage
	compact, bare []byte
}

func newJSONDecoder(in io.Reader, l layout) *jsonDecoder {
	return &jsonDecoder{in: json.NewDecoder(in), layout: l}
}

func (d *jsonDecoder) expect(want json.Delim) error {
	token, err := d.in.Token()
	if err == nil && token != want {
		err = fmt.Errorf("expected %q, not %v", want, token)
	}
	return err
}

func (d *jsonDecoder) header() (names []string, err error) {
	if err := d.expect('{'); err != nil {
		return nil, err
	}
	for d.in.More() {
		switch member, err := d.in.Token(); {
		case err != nil:
			return nil, err
		case member == "rows":
			return names, d.expect('[')
		case member == "columns":
			var columns []struct{ Name string }
			if err := d.in.Decode(&columns); err != nil {
				return nil, err
			}
			for _, c := range columns {
				names = append(names, c.Name)
			}
		default:
			if err := d.in.Decode(&d.raw); err != nil {
				return nil, err
			}
		}
	}
	return nil, errors.New(`it has no member "rows"`)
}

// finish reads from the end of the rows to the end of the response.
func (d *jsonDecoder) finish() error {
	if err := d.expect(']'); err != nil {
		return err
	}
	for d.in.More() {
		if _, err := d.in.Token(); err != nil {
			return err
		}
		if err := d.in.Decode(&d.raw); err != nil {
			return err
		}
	}
	if err := d.expect('}'); err != nil {
		return err
	}
	switch token, err := d.in.Token(); {
	case err == io.EOF:
		return errNoMoreRows
	case err != nil:
		return err
	default:
		return fmt.Errorf("%v follows the result", token)
	}
}

func (d *jsonDecoder) next(wanted *columnNames) (r row, err error) {
	if !d.in.More() {
		return r, d.finish()
	}
	if err := d.in.Decode(&d.raw); err != nil {
		return r, err
	}
	d.compact = appendCompactJSON(d.compact[:0], d.raw)
	if d.compact[0] != '{' {
		return r, errors.New("it is not an object")
	}
	d.bare = append(d.bare[:0], '{')
	for name, content := range members(d.compact) {
		var typ []byte
		if d.layout.typed && content[0] == '{' {
			if typ, content = typeAndValue(content); content == nil {
				return r, fmt.Errorf("column %s has no type and value", name)
			}
		}
		if len(d.bare) > 1 {
			d.bare = append(d.bare, ',')
		}
		d.bare = append(append(append(d.bare, name...), ':'), content...)
		for role, w := range wanted {
			if w != "" && string(unquote(name)) == w {
				r.cells[role] = jsonCell(typ, content)
			}
		}
	}
	if d.layout.keepTypes {
		r.text = string(d.compact)
	} else {
		d.bare = append(d.bare, '}')
		r.text = string(d.bare)
	}
	return r, nil
}

// typeAndValue takes a typed cell apart. content is nil if it is not one.
func typeAndValue(object []byte) (typ, content []byte) {
	for name, member := range members(object) {
		switch string(name) {
		case `"type"`:
			typ = member
		case `"value"`:
			content = member
		}
	}
	if content == nil && string(typ) == `"null"` {
		content = []byte("null")
	}
	return typ, content
}

// jsonCell gives an object or an array the empty text, as the Kafka connector does in a key.
func jsonCell(typ, content []byte) cell {
	c := cell{defined: content[0] != 'n'}
	if len(typ) > 0 && typ[0] == '"' {
		c.typ = string(unquote(typ))
	}
	switch content[0] {
	case '"':
		c.text = string(unquote(content))
	case 'n', '{', '[':
	default:
		c.text = string(content)
	}
	return c
}

// members yields the quoted names and the values of a valid, compact object.
func members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, content []byte) bool) {
		for rest := object[1:]; len(rest) > 1; {
			name := rest[:stringLength(rest)]
			rest = rest[len(name)+1:]
			content := rest[:valueLength(rest)]
			rest = rest[len(content)+1:]
			if !yield(name, content) {
				return
			}
		}
	}
}

// stringLength measures the valid string that text starts with, quotes included.
func stringLength(text []byte) int {
	i := 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// valueLength measures the valid value of a member that text starts with.
func valueLength(text []byte) int {
	for i, depth := 0, 0; ; i++ {
		switch c := text[i]; {
		case c == '"':
			i += stringLength(text[i:]) - 1
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}'):
			return i
		case c == '}' || c == ']':
			depth--
		}
	}
}

// appendCompactJSON copies valid JSON without its spaces, and with only the escapes
// that the Kafka connector writes. Numbers keep their digits.
func appendCompactJSON(out, text []byte) []byte {
	copied, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			r, size := unescape(text[i:])
			out = appendJSONRune(append(out, text[copied:i]...), r)
			copied = i + size
			i = copied - 1
		case c <= ' ' && !inString:
			out = append(out, text[copied:i]...)
			copied = i + 1
		}
	}
	return append(out, text[copied:]...)
}

// The characters that have a short escape, and the letters of those escapes.
var escaped, escapeLetters = []byte("\"\\\b\f\n\r\t"), []byte(`"\bfnrt`)

func appendJSONRune(out []byte, r rune) []byte {
	if i := bytes.IndexRune(escaped, r); i >= 0 {
		return append(out, '\\', escapeLetters[i])
	}
	if r < ' ' || utf16.IsSurrogate(r) {
		return fmt.Appendf(out, `\u%04X`, r)
	}
	return utf8.AppendRune(out, r)
}

// unescape reads the valid escape that text starts with. Half a surrogate pair is returned as it is.
func unescape(text []byte) (r rune, size int) {
	const long = len(`\u0000`)
	if text[1] != 'u' {
		if i := bytes.IndexByte(escapeLetters, text[1]); i >= 0 {
			return rune(escaped[i]), 2
		}
		return rune(text[1]), 2
	}
	unit := func(escape []byte) rune {
		n, _ := strconv.ParseUint(string(escape[2:long]), 16, 16) // The digits are known to be valid.
		return rune(n)
	}
	r = unit(text)
	if rest := text[long:]; bytes.HasPrefix(rest, []byte(`\u`)) {
		if pair := utf16.DecodeRune(r, unit(rest)); pair != utf8.RuneError {
			return pair, 2 * long
		}
	}
	return r, long
}

// unquote returns the content of a valid string.
func unquote(text []byte) (content []byte) {
	for text = text[1 : len(text)-1]; ; {
		i := bytes.IndexByte(text, '\\')
		switch {
		case i < 0 && content == nil:
			return text
		case i < 0:
			return append(content, text...)
		}
		r, size := unescape(text[i:])
		content = utf8.AppendRune(append(content, text[:i]...), r)
		text = text[i+size:]
	}
}
