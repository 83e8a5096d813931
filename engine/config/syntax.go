package config

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"

	"streamctl/internal/textfile"
)

const quoteTemplate = `a value that starts with a template needs quotes, as in "{{table}}"`

// parseYAML returns the only document in text, or reports why it cannot and returns nil.
func (d *Document) parseYAML(text string) *yaml.Node {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag, Line: 1, Column: 1}
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			markBareTags(root, bareExclamations(text))
			return root
		case err != nil:
			d.problems = append(d.problems, explainSyntax(err, text))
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
func bareExclamations(text string) map[Position]bool {
	places := map[Position]bool{}
	for row, line := range lineBreak.Split(text, -1) {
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

// syntaxError returns the library's message for text, or nothing. It counts lines from 2, since the library takes a mark on the first for none.
func syntaxError(text string) string {
	decoder := yaml.NewDecoder(strings.NewReader("\n" + text))
	for {
		switch err := decoder.Decode(new(yaml.Node)); {
		case errors.Is(err, io.EOF):
			return ""
		case err != nil:
			return err.Error()
		}
	}
}

// beforeFault returns the text up to the character with which it starts to fail as the whole does, if
// it is cut off there and ending follows. The library's errors have no column, and their line is often that of the enclosing block.
func beforeFault(text, ending string) string {
	whole, runes := syntaxError(text), []rune(text)
	return string(runes[:sort.Search(len(runes), func(i int) bool { return syntaxError(string(runes[:i+1])+ending) == whole })])
}

func positionAfter(text string) Position {
	line, column := textfile.End(lineBreak.ReplaceAllString(text, "\n"))
	return Position{line, column}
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
func explainSyntax(err error, text string) Problem {
	reason := errorPrefix.ReplaceAllString(err.Error(), "")
	says := func(part string) bool { return strings.Contains(reason, part) }
	read := beforeFault(text, "")
	opened := func(signs string) Position { return positionAfter(read[:max(strings.LastIndexAny(read, signs), 0)]) }
	bracket := opened("[{")
	if says("expected ',' or") {
		// A list that is cut off fails in this way wherever that is, but not behind a comma.
		read = beforeFault(text, "\n,")
	}
	at, lines := positionAfter(read), lineBreak.Split(text, -1)
	line := func(n int) string { return lines[max(1, min(n, len(lines)))-1] }
	before, after := read[strings.LastIndexAny(read, "\r\n")+1:], text[len(read):]

	switch {
	case says("unknown anchor"):
		// The library's message repeats the name, which may be a password that starts with a star.
		return Problem{opened("*"), "no anchor above has this alias's name; a value that starts with * needs quotes"}
	case says("max depth"):
		return Problem{at, tooDeep}
	case says("control characters"):
		return Problem{at, "YAML allows no control character; remove it"}
	case says("tab character"), strings.HasPrefix(after, "\t"):
		return Problem{at, "YAML allows no tabs in indentation; indent with spaces"}
	case strings.HasSuffix(before, "$") && strings.HasPrefix(after, "{"):
		return Problem{Position{at.Line, at.Column - 1}, `a variable inside [...] or {...} needs quotes, as in ["${VAR}"]`}
	case bareTemplate.MatchString(before):
		return Problem{at, quoteTemplate}
	case strings.HasPrefix(after, "{{"):
		return Problem{at, `a value with a template inside [...] or {...} needs quotes, as in "logs-{{table}}"`}
	case strings.HasPrefix(after, "```"):
		return Problem{at, "this is a Markdown code fence; remove it"}
	case says("could not find expected ':'"):
		return explainKey(at, line(at.Line))
	case says("mapping values are not allowed") && at.Line > 1 && colonThenText.MatchString(line(at.Line-1)):
		return explainKey(Position{at.Line - 1, 1}, line(at.Line-1))
	case says("mapping values are not allowed"):
		return Problem{at, `no key can start here; check this line's indentation, or put quotes around a value that holds ": "`}
	case says("did not find expected key"), says("did not find expected '-'"):
		return Problem{at, "this does not line up with the keys or items above; check the indentation and the quotes"}
	case says("unexpected end of stream"), says("unexpected document indicator"):
		return Problem{at, "this quote is never closed"}
	case says("expected ',' or"):
		return Problem{bracket, "this bracket is never closed, or a comma is missing inside it"}
	case says("escape"), says("hexdecimal"):
		return Problem{at, `a backslash inside "..." starts an escape; use '...' or double the backslash`}
	case says("cannot start any token"), says("alphabetic or numeric"), says("sequence entries are not allowed"):
		return Problem{at, "a value that starts with a sign such as *, -, &, @ or % needs quotes"}
	case says("expected comment or line break"):
		return Problem{at, "YAML takes a ! or a > here for its own; put quotes around the whole value"}
	default:
		return Problem{at, "not valid YAML: " + reason}
	}
}
