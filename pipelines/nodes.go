package pipelines

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/config"
	"streamctl/engine/dataflow"
	"streamctl/internal/suggest"
)

// role is the part that a node plays.
type role string

const (
	roleSource   role = "source"
	roleOperator role = "operator"
	roleSink     role = "sink"
)

func (r role) section() string { return string(r) + "s" }

var sections = []string{roleSource.section(), roleOperator.section(), roleSink.section()}

func validID(id string) bool {
	const longest = 64
	unfit := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }
	return id != "" && utf8.RuneCountInString(id) <= longest && !strings.ContainsFunc(id, unfit)
}

// catalog holds the node types that a file may name.
type catalog struct {
	sources   []engine.Type[engine.Source]
	operators []engine.Type[engine.Operator]
	sinks     []engine.Type[engine.Sink]
}

// node is an entry of a section, however faulty.
type node struct {
	dataflow.Node
	role  role
	entry config.Entry
	// sound says that the node's type and keys have no fault, so that its traits can be trusted.
	sound bool
	// ambiguous says that another node has the same id.
	ambiguous bool
	edges     []edge
}

// readGraph decodes the nodes of all sections. It leaves their inputs to graph.check.
func readGraph(doc *config.Document, top config.Entry, types catalog) *graph {
	g := &graph{doc: doc, byID: map[string]*node{}}
	// An unknown key that holds a mapping may be a mistyped section, or a node that lost its indentation.
	hasStrays := top.Value.Partial || slices.ContainsFunc(top.Children(), func(e config.Entry) bool {
		return e.Value.Kind == config.Mapping && !slices.Contains(sections, e.Key) &&
			suggest.Nearest(e.Key, []string{"checkpoint", "choices", "cluster", "error_budget"}) == ""
	})
	g.lacksNodes = hasStrays
	for _, r := range []role{roleSource, roleOperator, roleSink} {
		section, given := top.Get(r.section())
		switch {
		case given && section.Value.Kind != config.Null && !doc.Expect(section, config.Mapping):
			g.lacksNodes = true
		case given && (len(section.Value.Entries) > 0 || section.Value.Partial):
			g.readSection(section, r, types)
		case r != roleOperator && !hasStrays:
			g.lacksNodes = true
			if !given {
				section = top
			}
			doc.Report(section.Position, "", fmt.Sprintf("the pipeline has no %s; add one under %q", r, r.section()))
		}
	}
	return g
}

func (g *graph) readSection(section config.Entry, r role, types catalog) {
	g.lacksNodes = g.lacksNodes || section.Value.Partial
	if t, given := section.Get("type"); given && t.Value.Kind == config.Scalar {
		g.lacksNodes = true
		g.doc.Report(t.Position, section.Path, fmt.Sprintf(`each %s needs an id, with its keys indented below it, as in "my_%[1]s: {type: ...}"`, r))
		return
	}
	for _, e := range section.Children() {
		n := &node{Node: dataflow.Node{ID: e.Key}, role: r, entry: e}
		g.add(n)
		if !g.doc.Expect(e, config.Mapping) {
			continue
		}
		switch r {
		case roleSource:
			n.Source = configure(g.doc, n, types.sources)
		case roleOperator:
			n.Operator = configure(g.doc, n, types.operators)
		case roleSink:
			n.Sink = configure(g.doc, n, types.sinks)
		}
	}
}

func (g *graph) add(n *node) {
	g.nodes = append(g.nodes, n)
	if !validID(n.ID) {
		g.doc.Report(n.entry.Position, n.entry.Path, "an id must have 1 to 64 letters, digits, _ or -, and no dots")
	}
	first, taken := g.byID[n.ID]
	if !taken {
		g.byID[n.ID] = n
		return
	}
	first.ambiguous, n.ambiguous = true, true
	g.doc.Report(n.entry.Position, n.entry.Path,
		fmt.Sprintf("the %s on line %d has the same id; ids are shared by all sections, so rename one", first.role, first.entry.Line))
}

// configure returns n's config, or nil if its type is unknown.
func configure[N any](doc *config.Document, n *node, types []engine.Type[N]) (configured N) {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.Name
	}
	i := typeIndex(doc, n, names)
	if i < 0 {
		return configured
	}
	keys, ownKeys := n.entry, []string{"type", "inputs"}
	if n.role == roleSource {
		if inputs, given := keys.Get("inputs"); given {
			doc.Report(inputs.Position, inputs.Path, "a source has no inputs; remove the key")
		}
		keys, ownKeys = keys.Without(func(key string) bool { return key == "inputs" }), []string{"type"}
	}
	configured = types[i].New()
	n.Type, n.sound = names[i], doc.Decode(keys, configured, ownKeys...)
	return configured
}

// typeIndex finds n's type among names, or reports why it cannot and returns -1.
func typeIndex(doc *config.Document, n *node, names []string) int {
	e, given := n.entry.Get("type")
	if !given {
		if slip, found := mistyped(n.entry, "type"); found {
			doc.Report(slip.Position, n.entry.Path, fmt.Sprintf(`unknown key %q; did you mean "type"?`, config.Excerpt(slip.Key)))
		} else if !n.entry.Value.Partial {
			doc.Report(n.entry.Position, n.entry.Path, `the key "type" is required; `+suggest.Advice("", names))
		}
		return -1
	}
	if !doc.Expect(e, config.Scalar) {
		return -1
	}
	i := slices.Index(names, e.Value.Text)
	if i < 0 {
		doc.Report(e.Value.Position, e.Path, fmt.Sprintf("unknown %s type %s; %s", n.role, e.Value.Quoted(), suggest.Advice(e.Value.Text, names)))
	}
	return i
}

// mistyped returns the child of e whose key is probably a slip for key.
func mistyped(e config.Entry, key string) (config.Entry, bool) {
	for _, child := range e.Children() {
		if suggest.Nearest(child.Key, []string{key}) != "" {
			return child, true
		}
	}
	return config.Entry{}, false
}
