// Package nametemplate fills in the names of targets, such as indices, topics
// and tables, from the records that go there.
package nametemplate

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"streamctl/engine"
)

// PartsOf returns the parts of r.
func PartsOf(r *engine.Record) engine.NameParts {
	return engine.NameParts{Table: r.Table, Topic: r.Origin.Topic}
}

// part returns what a placeholder stands for, and whether there is such a placeholder.
func part(p engine.NameParts, placeholder string) (text string, known bool) {
	switch placeholder {
	case "db":
		return p.Table.DB, true
	case "schema":
		return p.Table.Schema, true
	case "table":
		return p.Table.Name, true
	case "topic":
		return p.Topic, true
	default:
		return "", false
	}
}

// Template is a config value: a name that may hold {{db}}, {{schema}},
// {{table}} and {{topic}}. The zero Template is the empty name.
type Template struct {
	text     string
	segments []segment
	tail     string
}

// segment is a placeholder and the literal text before it.
type segment struct{ literal, placeholder string }

var singleBraces = regexp.MustCompile(`\{(db|schema|table|topic)\}($|[^}])`)

// UnmarshalText parses a template.
func (t *Template) UnmarshalText(text []byte) error {
	parsed := Template{text: string(text), tail: string(text)}
	for {
		literal, rest, opened := strings.Cut(parsed.tail, "{{")
		if singleBraces.MatchString(literal) {
			return errors.New("a placeholder needs double braces, as in {{table}}")
		}
		if strings.Contains(literal, "}}") {
			return errors.New(`"}}" closes no placeholder; write one as {{table}}`)
		}
		if !opened {
			*t = parsed
			return nil
		}
		placeholder, tail, closed := strings.Cut(rest, "}}")
		if !closed {
			return errors.New(`"{{" is never closed; write a placeholder as {{table}}`)
		}
		if _, known := part(engine.NameParts{}, placeholder); !known {
			return fmt.Errorf("unknown placeholder %q; use {{db}}, {{schema}}, {{table}} or {{topic}}", "{{"+placeholder+"}}")
		}
		parsed.segments, parsed.tail = append(parsed.segments, segment{literal, placeholder}), tail
	}
}

// String returns the template as it was written.
func (t Template) String() string { return t.text }

// IsSet reports whether the template is not empty.
func (t Template) IsSet() bool { return t.text != "" }

// IsFixed reports whether the template has no placeholder, and so gives every record one name.
func (t Template) IsFixed() bool { return len(t.segments) == 0 }

// Sample returns the name with "x" for every placeholder, so that the literal
// text can be checked against a target's rules before there is a record.
func (t Template) Sample() string {
	var name strings.Builder
	for _, s := range t.segments {
		name.WriteString(s.literal + "x")
	}
	return name.String() + t.tail
}

// Expand returns the name. If a part that it needs is empty, the error is the
// reason to reject the record with.
func (t Template) Expand(parts engine.NameParts) (string, error) {
	var name strings.Builder
	for _, s := range t.segments {
		part, _ := part(parts, s.placeholder)
		if part == "" {
			return "", fmt.Errorf("the record has no %s to fill into %q; take {{%[1]s}} out of that name", s.placeholder, t.text)
		}
		name.WriteString(s.literal)
		name.WriteString(part)
	}
	return name.String() + t.tail, nil
}
