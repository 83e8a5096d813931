// Package jsonvalue reads and writes values as plain JSON.
package jsonvalue

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"streamctl/engine/value"
)

// Parser turns JSON into values, keeping field order, repeated names and every
// digit. Integers that fit become Int64; other numbers keep their text.
// The zero Parser is ready. It is not safe for concurrent use.
type Parser struct {
	builder value.Builder
	text    string
	at      int
	// unescaped is room that the strings with escapes share.
	unescaped []byte
}

// Parse reads exactly one JSON value. It refuses text that could only be read
// by changing it: invalid UTF-8 and half a surrogate pair.
func (p *Parser) Parse(text string) (value.Value, error) {
	p.text, p.at = text, 0
	p.builder.Reset()
	if err := p.value("", 1); err != nil {
		return value.Value{}, err
	}
	if p.skipSpace(); p.at < len(text) {
		return value.Value{}, p.unexpected("the end of the text")
	}
	return p.builder.Finish(), nil
}

// skipSpace returns the next byte that is not white space, or 0 at the end.
func (p *Parser) skipSpace() byte {
	if p.at < len(p.text) && p.text[p.at] > ' ' {
		return p.text[p.at] // Compact JSON has none, and this part is inlined.
	}
	return p.skipSomeSpace()
}

func (p *Parser) skipSomeSpace() byte {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
			return c
		}
	}
	return 0
}

func (p *Parser) invalid(what string) error {
	return fmt.Errorf("invalid JSON at byte %d: %s", p.at+1, what)
}

func (p *Parser) unexpected(want string) error {
	if p.at >= len(p.text) {
		return p.invalid("the text ends where " + want + " should be")
	}
	_, size := utf8.DecodeRuneInString(p.text[p.at:])
	return p.invalid(fmt.Sprintf("found %+q where %s should be", p.text[p.at:p.at+size], want))
}

func (p *Parser) value(name string, depth int) error {
	switch c := p.skipSpace(); {
	case c == '"':
		s, err := p.string()
		p.builder.AddString(name, s)
		return err
	case c == '-' || isDigit(c):
		if !p.plainInteger(name) {
			return p.number(name)
		}
	case c == '{':
		p.builder.BeginObject(name)
		return p.members('}', depth)
	case c == '[':
		p.builder.BeginArray(name)
		return p.members(']', depth)
	case p.accept("true"):
		p.builder.Add(name, value.Bool(true))
	case p.accept("false"):
		p.builder.Add(name, value.Bool(false))
	case p.accept("null"):
		p.builder.Add(name, value.Null())
	default:
		return p.unexpected("a value")
	}
	return nil
}

func (p *Parser) accept(word string) bool {
	found := strings.HasPrefix(p.text[p.at:], word)
	if found {
		p.at += len(word)
	}
	return found
}

func (p *Parser) members(closer byte, depth int) error {
	if depth > value.MaxDepth {
		return fmt.Errorf("JSON at byte %d is %w", p.at+1, value.ErrTooDeep)
	}
	p.at++
	for first := true; p.skipSpace() != closer; first = false {
		if !first {
			if p.skipSpace() != ',' {
				return p.unexpected(fmt.Sprintf("a comma or %q", closer))
			}
			p.at++
		}
		var name string
		var err error
		if closer == '}' {
			name, err = p.name()
		}
		if err == nil {
			err = p.value(name, depth+1)
		}
		if err != nil {
			return err
		}
	}
	p.at++
	p.builder.End()
	return nil
}

func (p *Parser) name() (string, error) {
	if p.skipSpace() != '"' {
		return "", p.unexpected("a name in double quotes")
	}
	name, err := p.string()
	if err != nil {
		return "", err
	}
	if p.skipSpace() != ':' {
		return "", p.unexpected("a colon")
	}
	p.at++
	return name, nil
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func (p *Parser) digits() error {
	start := p.at
	for p.at < len(p.text) && isDigit(p.text[p.at]) {
		p.at++
	}
	if p.at == start {
		return p.unexpected("a digit")
	}
	return nil
}

// plainInteger reads the most common kind of number in one pass: one that is positive and fits. It declines all others.
func (p *Parser) plainInteger(name string) bool {
	const mostDigits = 19 // They cannot overflow a uint64.
	rest, digits, n := p.text[p.at:], 0, uint64(0)
	for ; digits < len(rest) && isDigit(rest[digits]); digits++ {
		n = 10*n + uint64(rest[digits]-'0')
	}
	if digits == 0 || digits > mostDigits || n > math.MaxInt64 || rest[0] == '0' && digits > 1 ||
		digits < len(rest) && (rest[digits] == '.' || rest[digits] == 'e' || rest[digits] == 'E') {
		return false
	}
	p.at += digits
	p.builder.AddInt64(name, int64(n))
	return true
}

func (p *Parser) number(name string) error {
	start := p.at
	p.accept("-")
	if !p.accept("0") {
		if err := p.digits(); err != nil {
			return err
		}
	}
	integerEnd := p.at
	if p.accept(".") {
		if err := p.digits(); err != nil {
			return err
		}
	}
	if p.accept("e") || p.accept("E") {
		if !p.accept("+") {
			p.accept("-")
		}
		if err := p.digits(); err != nil {
			return err
		}
	}
	text := p.text[start:p.at]
	if p.at == integerEnd && text != "-0" {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			p.builder.AddInt64(name, n)
			return nil
		}
	}
	p.builder.AddNumber(name, text)
	return nil
}

func (p *Parser) string() (string, error) {
	rest := p.text[p.at+1:]
	if n := plainPrefix(rest); n < len(rest) && rest[n] == '"' {
		p.at += n + 2
		return rest[:n], nil
	}
	p.at++
	unescaped := p.unescaped[:0]
	for start := p.at; ; {
		p.at += plainPrefix(p.text[p.at:])
		switch {
		case p.at == len(p.text):
			return "", p.unexpected("a closing quote")
		case p.text[p.at] == '"':
			run := p.text[start:p.at]
			p.at++
			if len(unescaped) == 0 {
				return run, nil
			}
			p.unescaped = append(unescaped, run...) //nolint:gocritic // It is the same room.
			return string(p.unescaped), nil
		case p.text[p.at] == '\\':
			unescaped = append(unescaped, p.text[start:p.at]...)
			r, err := p.escape()
			if err != nil {
				return "", err
			}
			unescaped, start = utf8.AppendRune(unescaped, r), p.at
		case p.text[p.at] < ' ':
			return "", p.invalid("a control character in a string must be escaped")
		default:
			_, size := utf8.DecodeRuneInString(p.text[p.at:])
			if size == 1 {
				return "", p.invalid("a string is not UTF-8")
			}
			p.at += size
		}
	}
}

func (p *Parser) escape() (rune, error) {
	p.at++
	if p.at < len(p.text) {
		if i := strings.IndexByte(`"\/bfnrt`, p.text[p.at]); i >= 0 {
			p.at++
			return rune("\"\\/\b\f\n\r\t"[i]), nil
		}
	}
	r, err := p.codeUnit()
	if err != nil || !utf16.IsSurrogate(r) {
		return r, err
	}
	if p.accept(`\`) {
		low, err := p.codeUnit()
		if r = utf16.DecodeRune(r, low); err != nil || r != utf8.RuneError {
			return r, err
		}
	}
	return 0, p.invalid("a string holds half of a surrogate pair")
}

func (p *Parser) codeUnit() (rune, error) {
	if !p.accept("u") {
		return 0, p.unexpected("an escape such as n or u")
	}
	if len(p.text)-p.at >= 4 {
		if n, err := strconv.ParseUint(p.text[p.at:p.at+4], 16, 16); err == nil {
			p.at += 4
			return rune(n), nil
		}
	}
	return 0, p.unexpected("four hex digits")
}
