package xml

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"streamctl/engine/value"
)

// mostParts bounds the tree, in which an element of four bytes takes over a hundred.
const mostParts = 2_000_000

var (
	errTooMany   = errors.New("the document has more than the limit of 2,000,000 elements and attributes; split it over several messages")
	errDTD       = errors.New("a DOCTYPE is not read, because its entities and defaults would change the data; remove it")
	errOutside   = errors.New("there is content outside the root element; send one XML document a message")
	errNoRoot    = errors.New("the message has no element; check that the topic holds XML")
	errSurrogate = errors.New("a character reference names half a surrogate pair; refer to the whole character")
)

// surrogateReference matches the references from U+D800 to U+DFFF, which encoding/xml would replace in silence.
var surrogateReference = regexp.MustCompile(`&#(x0*[dD][89a-fA-F][[:xdigit:]]{2}|0*(5529[6-9]|55[3-9]\d\d|56\d{3}|57[0-2]\d\d|573[0-3]\d|5734[0-3]));`)

type attribute struct{ name, text string }

// node is an element, or text if it has no name.
type node struct {
	name       string
	attributes []attribute
	children   []*node
	text       []byte
	// hasData says that some of the element's own text is more than indentation.
	hasData bool
	// keepsSpace says that xml:space="preserve" is in force.
	keepsSpace bool
	// from and to are the offsets of what stands between the element's tags.
	from, to int64
}

// parser builds the tree of one document.
type parser struct {
	// open starts with a stand-in for the document, whose one child is the root.
	open []*node
	// from and to are the offsets of the token at hand.
	from, to int64
	// parts counts elements and attributes.
	parts int
}

func parseUTF8(text string) (*node, error) {
	tokens := xml.NewDecoder(strings.NewReader(text))
	tokens.CharsetReader = func(_ string, alreadyUTF8 io.Reader) (io.Reader, error) { return alreadyUTF8, nil }
	p := parser{open: []*node{{}}}
	for {
		p.from = tokens.InputOffset()
		token, err := tokens.RawToken()
		if errors.Is(err, io.EOF) {
			return p.finish()
		}
		if err != nil {
			return nil, err
		}
		p.to = tokens.InputOffset()
		if err := p.take(token, text[p.from:p.to]); err != nil {
			line, _ := tokens.InputPos()
			return nil, fmt.Errorf("XML line %d: %w", line, err)
		}
	}
}

func (p *parser) current() *node { return p.open[len(p.open)-1] }

func (p *parser) finish() (*node, error) {
	switch last := p.current(); {
	case len(p.open) > 1:
		return nil, fmt.Errorf("the XML ends before <%s> is closed", last.name)
	case len(last.children) == 0:
		return nil, errNoRoot
	default:
		return last.children[0], nil
	}
}

// take adds a token, which was written as source.
func (p *parser) take(token xml.Token, source string) error {
	switch token := token.(type) {
	case xml.StartElement:
		return p.start(token, source)
	case xml.EndElement:
		if name := qualified(token.Name); name != p.current().name {
			return fmt.Errorf("</%s> does not close the element that is open", name)
		}
		p.current().to = p.from
		p.open = p.open[:len(p.open)-1]
	case xml.CharData:
		return p.text(token, source)
	case xml.Directive:
		return errDTD
	}
	return nil
}

func (p *parser) start(token xml.StartElement, source string) error {
	parent := p.current()
	if len(p.open) == 1 && len(parent.children) > 0 {
		return errOutside
	}
	if len(p.open) > value.MaxDepth {
		return value.ErrTooDeep
	}
	if p.parts += 1 + len(token.Attr); p.parts > mostParts {
		return errTooMany
	}
	element := &node{name: qualified(token.Name), keepsSpace: parent.keepsSpace, from: p.to}
	seen := map[string]bool{}
	replaced := false
	for _, a := range token.Attr {
		name := qualified(a.Name)
		if seen[name] {
			return fmt.Errorf("<%s> has the attribute %s twice", element.name, name)
		}
		seen[name] = true
		if name == "xml:space" {
			element.keepsSpace = a.Value == "preserve"
		}
		replaced = replaced || strings.ContainsRune(a.Value, utf8.RuneError)
		element.attributes = append(element.attributes, attribute{name, a.Value})
	}
	if replaced && surrogateReference.MatchString(source) {
		return errSurrogate
	}
	parent.children = append(parent.children, element)
	p.open = append(p.open, element)
	return nil
}

func (p *parser) text(text []byte, source string) error {
	isData := strings.TrimLeft(source, whitespace) != ""
	switch {
	case len(p.open) == 1 && isData:
		return errOutside
	case len(p.open) == 1, len(text) == 0:
		return nil
	case strings.Contains(source, "&#") && !strings.HasPrefix(source, "<![CDATA[") && surrogateReference.MatchString(source):
		return errSurrogate
	}
	parent := p.current()
	parent.hasData = parent.hasData || isData || parent.keepsSpace
	if n := len(parent.children); n == 0 || parent.children[n-1].name != "" {
		parent.children = append(parent.children, &node{})
	}
	last := parent.children[len(parent.children)-1]
	last.text = append(last.text, text...)
	return nil
}

// qualified returns the name of a raw token as it was written.
func qualified(name xml.Name) string {
	if name.Space == "" {
		return name.Local
	}
	return name.Space + ":" + name.Local
}
