package config

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"

	"streamctl/internal/textfile"
)

const quoteTemplate = `a value that starts with a template needs quotes, as in "{{table}}"`

// parseYAML returns the only document in text, or reports why it cannot and returns nil.
func (d *Document) parseYAML(text []byte) *yaml.Node {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag, Line: 1, Column: 1}
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			markBareTags(root, bareExclamations(text))
			return root
		case err != nil:
			d.problems = append(d.problems, explainSyntax(err, decoder, text))
			return nil
		case document.Content[0].Tag == nullTag:
			// A stray "---" makes an empty document, which hides nothing.
		case root.Tag != nullTag:
			d.Report(positionOf(&document), "", `a second YAML document starts here; a file holds one pipeline, so remove the "---" or split the file`)
			return nil
		default:
			root = document.Content[0]
		}
	}
}

// bareExclamations returns the places of each ! that stands before white space.
func bareExclamations(text []byte) map[Position]bool {
	places := map[Position]bool{}
	for row, line := range lineBreak.Split(string(text), -1) {
		runes := []rune(line + " ")
		for column, r := range runes {
			if r == '!' && unicode.IsSpace(runes[column+1]) {
				places[Position{row + 1, column + 1}] = true
			}
		}
	}
	return places
}

// markBareTags shows the tags that the library drops without a trace, which would turn "! (a)" into "(a)".
func markBareTags(n *yaml.Node, places map[Position]bool) {
	if n.Kind == yaml.ScalarNode && places[positionOf(n)] {
		n.Style, n.Tag = n.Style|yaml.TaggedStyle, "!"
	}
	for _, child := range n.Content {
		markBareTags(child, places)
	}
}

func positionOf(n *yaml.Node) Position { return Position{n.Line, n.Column} }

// marks says where the parser gave up.
type marks struct {
	// problem is the token that it could not take, and context the start of the enclosing construct.
	problem, context Position
	// event is the last value that it read.
	event Position
	// offset is the place of a byte that YAML forbids.
	offset int
}

// marksOf reads the decoder's private fields. The library's errors have no
// column, and their line is often that of the enclosing block.
func marksOf(decoder *yaml.Decoder) marks {
	outer := reflect.ValueOf(decoder).Elem().FieldByName("parser").Elem()
	inner := outer.FieldByName("parser")
	position := func(mark reflect.Value) Position {
		return Position{int(mark.FieldByName("line").Int()) + 1, int(mark.FieldByName("column").Int()) + 1}
	}
	return marks{
		problem: position(inner.FieldByName("problem_mark")),
		context: position(inner.FieldByName("context_mark")),
		event:   position(outer.FieldByName("event").FieldByName("start_mark")),
		offset:  int(inner.FieldByName("problem_offset").Int()),
	}
}

var (
	errorPrefix   = regexp.MustCompile(`^yaml: (line \d+: )?`)
	lineBreak     = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")
	bareTemplate  = regexp.MustCompile(`(^|[:,\[-])\s*\{\{`)
	colonThenText = regexp.MustCompile(`^\s*[\w-]+[:=]\S|^\s*[\w-]+\s+=`)
)

// explainKey says why a line that looks like a key and a value is none.
func explainKey(at Position, line string) Problem {
	if noBreak := slices.Index([]rune(line), '\u00a0'); noBreak >= 0 {
		return Problem{Position{at.Line, noBreak + 1}, "this is a no-break space; type a plain space in its place"}
	}
	return Problem{at, `expected "key: value", with a space after the colon`}
}

// explainSyntax words a parser's error for people who do not know YAML's grammar.
func explainSyntax(err error, decoder *yaml.Decoder, text []byte) Problem {
	reason := errorPrefix.ReplaceAllString(err.Error(), "")
	says := func(part string) bool { return strings.Contains(reason, part) }
	at := marksOf(decoder)
	lines := lineBreak.Split(string(text), -1)
	line := func(n int) string { return lines[max(1, min(n, len(lines)))-1] }
	runes := []rune(line(at.problem.Line))
	split := min(at.problem.Column-1, len(runes))
	before, after := string(runes[:split]), string(runes[split:])

	switch {
	case says("unknown anchor"):
		// The library's message repeats the name, which may be a password that starts with a star.
		return Problem{at.event, "no anchor above has this alias's name; a value that starts with * needs quotes"}
	case says("max depth"):
		return Problem{at.problem, tooDeep}
	case says("control characters"):
		row, column := textfile.End(text[:min(at.offset, len(text))])
		return Problem{Position{row, column}, "YAML allows no control character; remove it"}
	case says("tab character"), strings.HasPrefix(after, "\t"):
		return Problem{at.problem, "YAML allows no tabs in indentation; indent with spaces"}
	case strings.HasSuffix(before, "$") && strings.HasPrefix(after, "{"):
		return Problem{Position{at.problem.Line, split}, `a variable inside [...] or {...} needs quotes, as in ["${VAR}"]`}
	case bareTemplate.MatchString(before):
		return Problem{at.problem, quoteTemplate}
	case strings.HasPrefix(after, "{{"):
		return Problem{at.problem, `a value with a template inside [...] or {...} needs quotes, as in "logs-{{table}}"`}
	case strings.HasPrefix(after, "```"):
		return Problem{at.problem, "this is a Markdown code fence; remove it"}
	case says("could not find expected ':'"):
		return explainKey(at.context, line(at.context.Line))
	case says("mapping values are not allowed") && at.problem.Line > 1 && colonThenText.MatchString(line(at.problem.Line-1)):
		return explainKey(Position{at.problem.Line - 1, 1}, line(at.problem.Line-1))
	case says("mapping values are not allowed"):
		return Problem{at.problem, `no key can start here; check this line's indentation, or put quotes around a value that holds ": "`}
	case says("did not find expected key"), says("did not find expected '-'"):
		return Problem{at.problem, "this does not line up with the keys or items above; check the indentation and the quotes"}
	case says("unexpected end of stream"), says("unexpected document indicator"):
		return Problem{at.context, "this quote is never closed"}
	case says("expected ',' or"):
		return Problem{at.context, "this bracket is never closed, or a comma is missing inside it"}
	case says("escape"), says("hexdecimal"):
		return Problem{at.problem, `a backslash inside "..." starts an escape; use '...' or double the backslash`}
	case says("cannot start any token"), says("alphabetic or numeric"), says("sequence entries are not allowed"):
		return Problem{at.problem, "a value that starts with a sign such as *, -, &, @ or % needs quotes"}
	case says("expected comment or line break"):
		return Problem{at.problem, "YAML takes a ! or a > here for its own; put quotes around the whole value"}
	default:
		return Problem{at.problem, "not valid YAML: " + reason}
	}
}
