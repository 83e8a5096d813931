package pipelines

import (
	"fmt"
	"slices"
	"strings"

	"streamctl/engine/config"
	"streamctl/engine/dataflow"
	"streamctl/internal/suggest"
)

const (
	errorsSuffix = ".errors"
	// maxSuggestions bounds the searches for a similar id, each of which visits every node.
	maxSuggestions = 20
)

// edge is one input of a node.
type edge struct {
	from   *node
	errors bool
	// item is the place in the list of inputs.
	item config.Entry
}

// graph checks how nodes are joined. Where a reported fault hides a part of
// the graph, it says nothing that the hidden part might disprove.
type graph struct {
	doc   *config.Document
	nodes []*node
	byID  map[string]*node
	// read holds the nodes whose main output is an input, or was meant to be.
	read map[*node]bool
	// lacksNodes and lacksEdges say that some could not be read.
	lacksNodes, lacksEdges bool
	unknownInputs          int
}

func (g *graph) check() {
	g.read = map[*node]bool{}
	for _, n := range g.nodes {
		if n.role != roleSource {
			g.connect(n)
		}
	}
	g.checkReaders()
	g.checkShapes(g.sort())
	g.checkLoops()
}

// inputsOf returns the items of n's inputs, or none if that key is at fault.
func (g *graph) inputsOf(n *node) []config.Entry {
	if inputs, given := n.entry.Get("inputs"); given {
		if len(inputs.Items()) == 0 {
			g.doc.Report(inputs.Value.Position, inputs.Path, "must not be empty; list the ids of the nodes to read")
		}
		return inputs.Items()
	}
	_, slip := mistyped(n.entry, "inputs")
	if !slip && n.entry.Value.Kind == config.Mapping && !n.entry.Value.Partial {
		g.doc.Report(n.entry.Position, n.entry.Path, `the key "inputs" is required; list the ids of the nodes to read`)
	}
	return nil
}

func (g *graph) connect(n *node) {
	items := g.inputsOf(n)
	g.lacksEdges = g.lacksEdges || len(items) == 0 || n.entry.Value.Partial
	listed := map[string]bool{}
	for _, item := range items {
		if !g.doc.Expect(item, config.Scalar) {
			g.lacksEdges = true
			continue
		}
		e := g.resolve(item)
		switch {
		case listed[item.Value.Text]:
			g.reject(item, fmt.Sprintf("input %s is listed twice, which would double its records; remove one", item.Value.Quoted()))
		case e.from == nil:
			g.unknownInput(n, item)
		case e.from.ambiguous:
		case e.from.role == roleSink && !e.errors:
			g.reject(item, fmt.Sprintf("input %s is a sink, whose only output is the records it rejects; add %s to read those, or read the sink's own inputs",
				item.Value.Quoted(), errorsSuffix))
		default:
			n.edges = append(n.edges, e)
			g.read[e.from] = g.read[e.from] || !e.errors
		}
		listed[item.Value.Text] = true
	}
}

func (g *graph) resolve(item config.Entry) edge {
	// An id with a dot is refused where it is defined, and should not be again where it is used.
	if from, found := g.byID[item.Value.Text]; found {
		return edge{from: from, item: item}
	}
	id, isErrors := strings.CutSuffix(item.Value.Text, errorsSuffix)
	return edge{from: g.byID[id], errors: isErrors, item: item}
}

// reject reports an input that should name another node, which may therefore seem unread.
func (g *graph) reject(item config.Entry, message string) {
	g.lacksEdges = true
	g.doc.Report(item.Value.Position, item.Path, message)
}

func (g *graph) unknownInput(reader *node, item config.Entry) {
	message := "unknown input " + item.Value.Quoted() + "; "
	nearest := ""
	g.unknownInputs++
	if g.unknownInputs <= maxSuggestions {
		nearest = suggest.Nearest(item.Value.Text, g.outputsFor(reader, strings.Contains(item.Value.Text, ".")))
	}
	switch {
	case g.lacksNodes:
	case strings.ContainsAny(item.Value.Text, ", "):
		g.reject(item, message+"write several inputs as a list, as in [a, b]")
	case nearest == "":
		g.reject(item, message+"use the id of a source or an operator, or <id>"+errorsSuffix)
	default:
		g.read[g.byID[nearest]] = true
		g.doc.Report(item.Value.Position, item.Path, message+fmt.Sprintf("did you mean %q?", nearest))
	}
}

// outputsFor lists the main outputs, or the errors outputs, that reader could name.
func (g *graph) outputsFor(reader *node, errors bool) (names []string) {
	for _, n := range g.nodes {
		switch {
		case n == reader || !validID(n.ID):
		case errors:
			names = append(names, n.ID+errorsSuffix)
		case n.role != roleSink:
			names = append(names, n.ID)
		}
	}
	return names
}

func (g *graph) checkNoneNeedsStore() {
	for _, n := range g.nodes {
		if n.sound && n.Sink != nil && n.Sink.Traits().NeedsStore {
			g.doc.Report(n.entry.Position, n.entry.Path, "this sink keeps its output in checkpoints until it is committed, so checkpoint.store must not be none")
		}
	}
}

func (g *graph) checkReaders() {
	if g.lacksNodes || g.lacksEdges {
		return
	}
	for _, n := range g.nodes {
		if n.role != roleSink && !n.ambiguous && !g.read[n] && n.entry.Value.Kind == config.Mapping {
			g.doc.Report(n.entry.Position, n.entry.Path, "nothing reads this "+string(n.role)+", so its records would be lost; add it to a node's inputs, or remove it")
		}
	}
}

// sort returns the nodes, each after its inputs, and reports the edges that close a cycle.
func (g *graph) sort() []*node {
	var order, trail []*node
	done, onTrail := map[*node]bool{}, map[*node]int{}
	var visit func(n *node)
	visit = func(n *node) {
		if done[n] {
			return
		}
		onTrail[n], trail = len(trail), append(trail, n)
		for _, e := range n.edges {
			if start, cyclic := onTrail[e.from]; cyclic {
				g.doc.Report(e.item.Value.Position, e.item.Path, "records would go round in a cycle, "+describeCycle(trail[start:])+"; remove one of these inputs")
			} else {
				visit(e.from)
			}
		}
		delete(onTrail, n)
		done[n], trail, order = true, trail[:len(trail)-1], append(order, n)
	}
	for _, n := range g.nodes {
		visit(n)
	}
	return order
}

// describeCycle follows the flow of records through nodes that each read the next.
func describeCycle(cycle []*node) string {
	const longest = 10
	first := config.Excerpt(cycle[0].ID)
	ids := []string{first}
	for _, n := range slices.Backward(cycle[1:]) {
		if len(ids) == longest {
			ids = append(ids, "…")
			break
		}
		ids = append(ids, config.Excerpt(n.ID))
	}
	return strings.Join(append(ids, first), arrow)
}

// compiled returns the nodes as the runtime takes them. They are valid only if no problem was reported.
func (g *graph) compiled() []dataflow.Node {
	nodes := make([]dataflow.Node, len(g.nodes))
	for i, n := range g.nodes {
		nodes[i] = n.Node
		for _, e := range n.edges {
			nodes[i].Inputs = append(nodes[i].Inputs, dataflow.Input{Node: e.from.ID, Errors: e.errors})
		}
	}
	return nodes
}
