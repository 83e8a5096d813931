package marklogictest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const maxNesting = 200

var (
	// dslSpace also takes comments. A line comment ends at any of JavaScript's line terminators.
	dslSpace     = regexp.MustCompile(`^(?:[\s\v\p{Z}\x{FEFF}]+|//[^\n\r\x{2028}\x{2029}]*|/\*(?s:.*?)\*/)*`)
	dslName      = regexp.MustCompile(`^[A-Za-z_$][\w$]*`)
	dslNumber    = regexp.MustCompile(`^-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?`)
	dslCodePoint = regexp.MustCompile(`^(?:x([[:xdigit:]]{2})|u([[:xdigit:]]{4})|u\{([[:xdigit:]]{1,6})\})`)
	wordStart    = regexp.MustCompile(`([a-z])([A-Z])`)

	dslEscapes  = map[rune]string{'n': "\n", 'r': "\r", 't': "\t", 'b': "\b", 'f': "\f", 'v': "\v", '0': "\x00", '\n': ""}
	dslKeywords = map[string]value{"true": booleanValue(true), "false": booleanValue(false), "null": {}}
)

// dslParser reads the part of JavaScript that the Optic DSL allows: one chain of calls, whose
// arguments are literals and more calls.
type dslParser struct {
	source string
	rest   string
	depth  int
}

// parseDSL returns the steps of a plan in the DSL.
func parseDSL(text string) ([]node, error) {
	if !utf8.ValidString(text) {
		return nil, invalidPlan("the query is not UTF-8")
	}
	p := &dslParser{source: text, rest: text}
	plan, err := p.value()
	if err != nil {
		return nil, err
	}
	p.take(";")
	p.skipSpace()
	if p.rest != "" {
		return nil, p.expected("the end of the query")
	}
	if plan.name == chainName {
		return plan.items, nil
	}
	return []node{plan}, nil
}

func (p *dslParser) expected(what string) error {
	found := "the end"
	if p.rest != "" {
		found = fmt.Sprintf("%.20q", p.rest)
	}
	return invalidPlan("syntax error at byte %d: expected %s, found %s", len(p.source)-len(p.rest), what, found)
}

func (p *dslParser) skipSpace() { p.rest = p.rest[len(dslSpace.FindString(p.rest)):] }

// take consumes token if it comes next.
func (p *dslParser) take(token string) (taken bool) {
	p.skipSpace()
	p.rest, taken = strings.CutPrefix(p.rest, token)
	return taken
}

// match consumes and returns what pattern finds next, which may be nothing.
func (p *dslParser) match(pattern *regexp.Regexp) string {
	p.skipSpace()
	found := pattern.FindString(p.rest)
	p.rest = p.rest[len(found):]
	return found
}

func (p *dslParser) value() (node, error) {
	p.depth++
	if p.depth > maxNesting {
		return node{}, p.expected("less nesting")
	}
	defer func() { p.depth-- }()
	for _, quote := range "'\"`" {
		if p.take(string(quote)) {
			text, err := p.stringUntil(quote)
			return literal(stringValue(text)), err
		}
	}
	if p.take("[") {
		items, err := p.valuesUntil("]")
		return node{shape: listShape, items: items}, err
	}
	if p.take("{") {
		return p.object()
	}
	if number := p.match(dslNumber); number != "" {
		return numberLiteral(number)
	}
	name := p.match(dslName)
	if keyword, ok := dslKeywords[name]; ok {
		return literal(keyword), nil
	}
	if name == "" {
		return node{}, p.expected("a value")
	}
	return p.chain(name)
}

// chain reads the calls that follow a namespace. Several become the steps of a plan.
func (p *dslParser) chain(namespace string) (node, error) {
	var calls []node
	for p.take(".") {
		function := p.match(dslName)
		if function == "" {
			return node{}, p.expected("a function's name")
		}
		if namespace == "op" && function == "xs" && calls == nil {
			namespace = function
			continue
		}
		if !p.take("(") {
			return node{}, p.expected(`"(" after ` + function)
		}
		args, err := p.valuesUntil(")")
		if err != nil {
			return node{}, err
		}
		if namespace != "xs" {
			function = strings.ToLower(wordStart.ReplaceAllString(function, "$1-$2"))
		}
		calls = append(calls, call(namespace+"."+function, args...))
	}
	switch len(calls) {
	case 0:
		return node{}, p.expected(`"." after ` + namespace)
	case 1:
		return calls[0], nil
	default:
		return call(chainName, calls...), nil
	}
}

// eachUntil calls item for each member of a list that is separated by commas.
func (p *dslParser) eachUntil(closing string, item func() error) error {
	for !p.take(closing) {
		if err := item(); err != nil {
			return err
		}
		if !p.take(",") && !strings.HasPrefix(p.rest, closing) {
			return p.expected(`"," or "` + closing + `"`)
		}
	}
	return nil
}

func (p *dslParser) valuesUntil(closing string) ([]node, error) {
	var items []node
	err := p.eachUntil(closing, func() error {
		item, err := p.value()
		items = append(items, item)
		return err
	})
	return items, err
}

func (p *dslParser) object() (node, error) {
	object := node{shape: objectShape}
	err := p.eachUntil("}", func() error {
		key := p.match(dslName)
		if key == "" {
			quoted, err := p.value()
			if err != nil {
				return err
			}
			key = quoted.literal.text
		}
		if key == "" || !p.take(":") {
			return p.expected(`a key and ":"`)
		}
		item, err := p.value()
		object.keys, object.items = append(object.keys, key), append(object.items, item)
		return err
	})
	return object, err
}

// stringUntil reads the rest of a string literal.
func (p *dslParser) stringUntil(quote rune) (string, error) {
	// UTF-16, because two escapes may spell one character.
	var units []uint16
	for {
		r, size := utf8.DecodeRuneInString(p.rest)
		unclosed := size == 0 || quote != '`' && (r == '\n' || r == '\r')
		if unclosed || quote == '`' && strings.HasPrefix(p.rest, "${") {
			return "", p.expected("the closing " + string(quote))
		}
		p.rest = p.rest[size:]
		switch r {
		case quote:
			return string(utf16.Decode(units)), nil
		case '\\':
			escaped, err := p.escape()
			if err != nil {
				return "", err
			}
			units = append(units, escaped...)
		default:
			units = utf16.AppendRune(units, r)
		}
	}
}

// escape reads what follows a backslash.
func (p *dslParser) escape() ([]uint16, error) {
	if match := dslCodePoint.FindStringSubmatch(p.rest); match != nil {
		code, err := strconv.ParseUint(match[1]+match[2]+match[3], 16, 32)
		if err != nil || code > unicode.MaxRune {
			return nil, p.expected("a code point")
		}
		p.rest = p.rest[len(match[0]):]
		if utf16.IsSurrogate(rune(code)) {
			return []uint16{uint16(code)}, nil
		}
		return utf16.AppendRune(nil, rune(code)), nil
	}
	r, size := utf8.DecodeRuneInString(p.rest)
	if size == 0 || r == 'x' || r == 'u' {
		return nil, p.expected("an escape sequence")
	}
	p.rest = p.rest[size:]
	if text, ok := dslEscapes[r]; ok {
		return utf16.Encode([]rune(text)), nil
	}
	return utf16.AppendRune(nil, r), nil
}
