package ddl

import (
	"slices"
	"strconv"
	"strings"
)

// parser reads tokens. After its first error it is at the end, so the grammar need not check each step.
type parser struct {
	tokens []token
	err    error
}

func (p *parser) peek() token {
	if len(p.tokens) == 0 {
		return token{}
	}
	return p.tokens[0]
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err, p.tokens = err, nil
	}
}

func (p *parser) expected(what string) {
	switch next := p.peek(); next.kind {
	case endToken:
		p.fail(unsupported("expected %s, but the statement ends", what))
	case commentToken:
		p.fail(unsupported("the statement holds a comment"))
	case stringToken:
		// It may be a password, as in CREATE USER.
		p.fail(unsupported("expected %s, but found a string", what))
	default:
		p.fail(unsupported("expected %s, but found %.40q", what, next.text))
	}
}

// accept takes a phrase of lower-case keywords and symbols, separated by spaces, if all of it comes next.
func (p *parser) accept(phrase string) bool {
	rest := p.tokens
	for word := range strings.SplitSeq(phrase, " ") {
		if len(rest) == 0 || rest[0].kind != wordToken && rest[0].kind != symbolToken || foldCase(rest[0].text) != word {
			return false
		}
		rest = rest[1:]
	}
	p.tokens = rest
	return true
}

func (p *parser) expect(phrase string) {
	if !p.accept(phrase) {
		p.expected(strconv.Quote(strings.ToUpper(phrase)))
	}
}

// take returns the next token, which must be of one of the kinds.
func (p *parser) take(what string, kinds ...tokenKind) token {
	next := p.peek()
	if !slices.Contains(kinds, next.kind) {
		p.expected(what)
		return token{}
	}
	p.tokens = p.tokens[1:]
	return next
}

func (p *parser) name() name {
	next := p.take("a name", wordToken, exactToken, enclosedToken)
	if err := checkName(next.text); err != nil {
		p.fail(err)
	}
	return name{next.text, next.kind == exactToken}
}

func (p *parser) number() int {
	text := p.take("a number", numberToken).text
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		p.fail(unsupported("the number %.20s is too large", text))
	}
	return int(n)
}

// list reads one item, and another after each comma.
func (p *parser) list(item func()) {
	for item(); p.accept(","); {
		item()
	}
}

// finish returns the first error, or one for what is left over.
func (p *parser) finish() error {
	if len(p.tokens) > 0 {
		p.expected("the end of the statement")
	}
	return p.err
}
