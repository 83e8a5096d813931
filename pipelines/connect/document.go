package connect

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// entry is a key of the pipeline document, with a value or with entries of its own.
type entry struct {
	key string
	// from is the line that a problem with this entry is reported at.
	from    setting
	yaml    string
	entries []*entry
}

// child returns the mapping under a key. One that stays empty is not written.
func (e *entry) child(key string) *entry {
	if i := slices.IndexFunc(e.entries, func(child *entry) bool { return child.key == key }); i >= 0 {
		return e.entries[i]
	}
	e.setYAML(key, "", e.from)
	return e.entries[len(e.entries)-1]
}

func (e *entry) setYAML(key, yaml string, from setting) {
	e.entries = append(e.entries, &entry{key: key, from: from, yaml: yaml})
}

// set copies a setting, if it is given.
func (e *entry) set(key string, s setting) {
	if s.given() {
		e.setYAML(key, scalar(literal(s.value)), s)
	}
}

// fix sets a value that no single line has decided.
func (e *entry) fix(key, value string) { e.set(key, e.from.with(value)) }

func (e *entry) setList(key string, items []string, from setting) {
	if len(items) == 0 {
		return
	}
	written := make([]string, len(items))
	for i, item := range items {
		written[i] = scalar(literal(item))
	}
	e.setYAML(key, "["+strings.Join(written, ", ")+"]", from)
}

func (e *entry) isEmpty() bool {
	return e.yaml == "" && !slices.ContainsFunc(e.entries, func(child *entry) bool { return !child.isEmpty() })
}

// literal keeps text from being taken for a reference to a variable.
func literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// plainScalar matches what needs no quotes, in a list or outside of one.
var plainScalar = regexp.MustCompile(`^[\w/]([\w./+-]|:[\w/])*$`)

// scalar writes text as YAML on one line.
func scalar(text string) string {
	switch {
	case plainScalar.MatchString(text) && !strings.EqualFold(text, "null"):
		return text
	case strings.ContainsAny(text, `"\`) && !strings.ContainsFunc(text, func(r rune) bool { return r == '\'' || !strconv.IsPrint(r) }):
		return "'" + text + "'"
	default:
		return strconv.Quote(text) // YAML has all of Go's escapes.
	}
}

// document is YAML that knows where each of its lines came from.
type document struct {
	text    strings.Builder
	origins []setting
}

func (d *document) line(from setting, format string, args ...any) {
	fmt.Fprintf(&d.text, format+"\n", args...)
	d.origins = append(d.origins, from)
}

func (d *document) write(mapping *entry, indent string) {
	for _, e := range mapping.entries {
		switch {
		case e.yaml != "":
			d.line(e.from, "%s%s: %s", indent, scalar(e.key), e.yaml)
		case !e.isEmpty():
			if indent == "" {
				d.line(e.from, "")
			}
			d.line(e.from, "%s%s:", indent, scalar(e.key))
			d.write(e, indent+"  ")
		}
	}
}
