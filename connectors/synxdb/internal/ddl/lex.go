package ddl

import (
	"slices"
	"strings"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	wordToken
	// exactToken is a name in double quotes.
	exactToken
	// enclosedToken is a name in backticks or brackets, whose dialects ignore its case.
	enclosedToken
	numberToken
	stringToken
	commentToken
	symbolToken
)

// token holds a name or a string without its quotes.
type token struct {
	kind tokenKind
	text string
}

var semicolon = token{symbolToken, ";"}

// maxTextLength is far above what a table of 1,600 columns needs.
const maxTextLength = 1 << 20

// lex returns the tokens of one statement, without the semicolon that may end it.
// backslashes says whether one escapes a quote in a string.
func lex(text string, backslashes bool) ([]token, error) {
	if len(text) > maxTextLength {
		return nil, unsupported("the statement is longer than %d bytes", maxTextLength)
	}
	var tokens []token
	for ended := false; ; {
		if text = strings.TrimLeft(text, " \t\r\n\f"); text == "" {
			return slices.DeleteFunc(tokens, func(t token) bool { return t == semicolon }), nil
		}
		next, rest, closed := cutToken(text, backslashes)
		switch {
		case ended && next != semicolon && next.kind != commentToken:
			return nil, ErrSecondStatement
		case !closed:
			return nil, unsupported("%.20q is never closed", text)
		}
		ended = ended || next == semicolon
		tokens, text = append(tokens, next), rest
	}
}

func cutToken(text string, backslashes bool) (_ token, rest string, closed bool) {
	switch c := text[0]; {
	case strings.HasPrefix(text, "--"):
		if end := strings.IndexAny(text, "\r\n"); end >= 0 {
			rest = text[end:]
		}
		return token{kind: commentToken}, rest, true
	case strings.HasPrefix(text, "/*"):
		_, rest, closed = strings.Cut(text[2:], "*/")
		return token{kind: commentToken}, rest, closed
	case c == '\'':
		return cutQuoted(stringToken, text, c, backslashes)
	case c == '"':
		return cutQuoted(exactToken, text, c, false)
	case c == '`':
		return cutQuoted(enclosedToken, text, c, false)
	case c == '[' && len(text) > 1 && isLetter(text[1]):
		return cutQuoted(enclosedToken, text, ']', false)
	case isDigit(c):
		return cutWhile(numberToken, text, isDigit)
	case isLetter(c):
		return cutWhile(wordToken, text, func(c byte) bool { return isLetter(c) || isDigit(c) || c == '$' })
	default:
		return token{symbolToken, text[:1]}, text[1:], true
	}
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isLetter(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c == '_' || c >= 0x80
}

func cutWhile(kind tokenKind, text string, belongs func(byte) bool) (_ token, rest string, closed bool) {
	end := 1
	for end < len(text) && belongs(text[end]) {
		end++
	}
	return token{kind, text[:end]}, text[end:], true
}

// cutQuoted reads up to closer, which stands for itself if it is doubled.
func cutQuoted(kind tokenKind, text string, closer byte, backslashes bool) (_ token, rest string, closed bool) {
	var content []byte
	for i := 1; i < len(text); i++ {
		switch last := i == len(text)-1; {
		case !last && (text[i] == closer && text[i+1] == closer || backslashes && text[i] == '\\'):
			i++
		case text[i] == closer:
			return token{kind, string(content)}, text[i+1:], true
		}
		content = append(content, text[i])
	}
	return token{kind: kind}, "", false
}
