package marklogic

import (
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// term is a piece of a query that can be written in either of its forms.
type term interface {
	dsl() string
	plan() string
}

type (
	// call is a step, or a function of the op namespace. Its name is the DSL's.
	call struct {
		name string
		args list
	}
	list    []term
	literal string
)

func op(name string, args ...term) call { return call{name, args} }

func number(n int) term { return literal(strconv.Itoa(n)) }

// quoted returns a string that reads the same as JSON and as JavaScript.
func quoted(s string) term {
	text := []byte{'"'}
	for _, r := range s {
		text = appendJSONRune(text, r)
	}
	return literal(append(text, '"'))
}

// column refers to a column by its name alone, or with its view, or with its schema and view.
func column(name string) term {
	switch parts := strings.SplitN(name, ".", 3); len(parts) {
	case 1:
		return op("col", quoted(name))
	case 2:
		return op("viewCol", quoted(parts[0]), quoted(parts[1]))
	default:
		return op("schemaCol", quoted(parts[0]), quoted(parts[1]), quoted(parts[2]))
	}
}

func (l literal) dsl() string  { return string(l) }
func (l literal) plan() string { return string(l) }

func (l list) dsl() string  { return "[" + l.join(term.dsl, ", ") + "]" }
func (l list) plan() string { return "[" + l.join(term.plan, ",") + "]" }

func (l list) join(write func(term) string, separator string) string {
	texts := make([]string, len(l))
	for i, t := range l {
		texts[i] = write(t)
	}
	return strings.Join(texts, separator)
}

func (c call) dsl() string { return "op" + c.method() }

// method writes the call as a link of a chain.
func (c call) method() string { return "." + c.name + "(" + c.args.join(term.dsl, ", ") + ")" }

func (c call) plan() string {
	var kebab strings.Builder
	for _, r := range c.name {
		if unicode.IsUpper(r) {
			kebab.WriteByte('-')
		}
		kebab.WriteRune(unicode.ToLower(r))
	}
	return `{"ns":"op","fn":"` + kebab.String() + `","args":` + c.args.plan() + "}"
}

// request is what follows the user's query. Values from rows travel as bindings, never as query text.
type request struct {
	steps    []call
	bindings url.Values
}

func (r *request) then(step string, args ...term) { r.steps = append(r.steps, op(step, args...)) }

// bind returns the placeholder for a value.
func (r *request) bind(name string, b *bound) term {
	if r.bindings == nil {
		r.bindings = url.Values{}
	}
	typ, text := b.binding()
	r.bindings.Set("bind:"+name+":"+typ, text)
	return op("param", quoted(name))
}
