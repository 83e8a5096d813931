package marklogic

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

// query is the user's query, ready for further steps.
type query struct {
	serialized bool
	// head is the DSL up to its last token, or a plan's steps with commas between them.
	head string
	// steps names the query's own steps, in order.
	steps []string
}

// query reads dsl or plan, and checks that it can take the steps that the other keys call for.
func (c *config) query() (q *query, err error) {
	if c.Plan != "" {
		q, err = parsePlan(c.Plan)
	} else {
		q, err = parseDSL(c.DSL)
	}
	if err != nil {
		return nil, err
	}
	constrained := c.Constraint.Column != ""
	if q.prepared() && (constrained || c.RowLimit > 0) {
		return nil, errors.New("the query ends in prepare, after which no step can apply constraint or row_limit; remove prepare")
	}
	if step := q.cuttingStep(); step != "" && constrained {
		return nil, fmt.Errorf("the query's %s applies before the constraint, so rows outside that cut would never be read; remove the step, and set row_limit", step)
	}
	for _, name := range []string{valueParameter, tieParameter, floorParameter, ceilingParameter} {
		if constrained && (strings.Contains(q.head, `"`+name+`"`) || strings.Contains(q.head, `'`+name+`'`)) {
			return nil, fmt.Errorf("the query uses the name %s, which is taken by the parameter that carries a bound; choose another", name)
		}
	}
	return q, nil
}

// fingerprint changes when the same rows might give other bytes, or the query other rows.
func (c *config) fingerprint(q *query) string {
	parts := fmt.Sprintf("%q %q %s %t", q.head, c.Database, c.OutputFormat, c.IncludeColumnTypes)
	return strconv.FormatUint(xxhash.Sum64String(parts), 16)
}

func (q *query) prepared() bool { return len(q.steps) > 0 && q.steps[len(q.steps)-1] == "prepare" }

// cuttingStep returns the first step that drops rows by their place in the result, if there is one.
func (q *query) cuttingStep() string {
	for _, step := range q.steps {
		if slices.Contains([]string{"limit", "offset", "offsetLimit", "offset-limit"}, step) {
			return step
		}
	}
	return ""
}

func (q *query) contentType() string {
	if q.serialized {
		return "application/json"
	}
	return "application/vnd.marklogic.querydsl+javascript"
}

// text returns the query followed by steps.
func (q *query) text(steps []call) string {
	var text strings.Builder
	text.WriteString(q.head)
	for _, step := range steps {
		if q.serialized {
			text.WriteString("," + step.plan())
		} else {
			text.WriteString(step.method())
		}
	}
	if q.serialized {
		return `{"$optic":{"ns":"op","fn":"operators","args":[` + text.String() + "]}}"
	}
	return text.String()
}

func parsePlan(text string) (*query, error) {
	const advice = `give the JSON that export() returns, which starts {"$optic": {"ns": "op", "fn": "operators", "args": [`
	var plan struct {
		Optic struct {
			NS, Fn string
			Args   []json.RawMessage
		} `json:"$optic"`
	}
	var syntax *json.SyntaxError
	err := json.Unmarshal([]byte(text), &plan)
	if errors.As(err, &syntax) {
		return nil, fmt.Errorf("is not JSON: %w, at byte %d; %s", err, syntax.Offset, advice)
	}
	if err != nil || plan.Optic.NS != "op" || plan.Optic.Fn != "operators" || len(plan.Optic.Args) == 0 {
		return nil, errors.New("is not a serialized plan; " + advice)
	}
	q := &query{serialized: true}
	var steps []string
	for i, arg := range plan.Optic.Args {
		var step struct{ Fn string }
		if json.Unmarshal(arg, &step) != nil || step.Fn == "" {
			return nil, fmt.Errorf(`step %d has no "fn"; %s`, i+1, advice)
		}
		q.steps, steps = append(q.steps, step.Fn), append(steps, string(appendCompactJSON(nil, arg)))
	}
	q.head = strings.Join(steps, ",")
	return q, nil
}

// parseDSL knows only as much JavaScript as it takes to find the end of the
// chain and its links. The server judges the rest.
func parseDSL(text string) (*query, error) {
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, errors.New("this looks like a serialized plan; give it as plan")
	}
	q := new(query)
	depth, previous := 0, ""
	for at := 0; at < len(text); {
		token, err := nextToken(text[at:])
		if err != nil {
			return nil, fmt.Errorf("line %d of the query: %w", 1+strings.Count(text[:at], "\n"), err)
		}
		at += len(token)
		switch {
		case strings.TrimSpace(token) == "", token == ";", strings.HasPrefix(token, "//"), strings.HasPrefix(token, "/*"):
			continue
		case token == "(":
			depth++
		case token == ")":
			depth--
		case depth == 0 && previous == ".":
			q.steps = append(q.steps, token)
		}
		q.head, previous = text[:at], token
	}
	switch {
	case q.head == "":
		return nil, errors.New("the query is empty; write one such as op.fromView('shop', 'orders')")
	case depth != 0:
		return nil, errors.New("the query's parentheses do not pair up")
	}
	return q, nil
}

// nextToken returns the comment, string, word or single character that text starts with.
func nextToken(text string) (string, error) {
	switch {
	case strings.HasPrefix(text, "//"):
		return upTo(text, func(r rune) bool { return r == '\n' || r == '\r' || r == '\u2028' || r == '\u2029' }), nil
	case strings.HasPrefix(text, "/*"):
		if end := strings.Index(text[2:], "*/"); end >= 0 {
			return text[:end+len("/**/")], nil
		}
		return "", errors.New("a comment is not closed")
	case text[0] == '\'' || text[0] == '"' || text[0] == '`':
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case text[0]:
				return text[:i+1], nil
			}
		}
		return "", errors.New("a string is not closed")
	}
	if word := upTo(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }); word != "" {
		return word, nil
	}
	_, size := utf8.DecodeRuneInString(text)
	return text[:size], nil
}

func upTo(text string, stop func(rune) bool) string {
	if end := strings.IndexFunc(text, stop); end >= 0 {
		return text[:end]
	}
	return text
}
