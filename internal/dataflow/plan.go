// Package dataflow is the runtime: it turns a graph of nodes into goroutines
// joined by bounded channels, and runs them with barrier checkpoints.
package dataflow

import (
	"slices"

	"streamctl/engine"
)

// Node is one source, operator or sink. Exactly one of the three is set.
type Node struct {
	ID, Type string
	Inputs   []Input
	Source   engine.Source
	Operator engine.Operator
	Sink     engine.Sink
	// Relay says that the source or sink stands in for an edge to another stage of a cluster's job.
	Relay bool
}

// Role returns "source", "operator" or "sink".
func (n *Node) Role() string {
	switch {
	case n.Source != nil:
		return "source"
	case n.Operator != nil:
		return "operator"
	default:
		return "sink"
	}
}

// storedType is what a node must still be to own the state that is filed under its id.
func (n *Node) storedType() string { return n.Role() + " " + n.Type }

// Input names the output of another node: its records, or what it rejects.
type Input struct {
	Node   string
	Errors bool
}

// Route says how records cross an edge.
type Route uint8

// The routes. None deals records round-robin, so changes to one key stay in order.
const (
	// Chained is a function call within one goroutine.
	Chained Route = iota
	// Forward sends all records of one subtask to one subtask.
	Forward
	// ByKey sends each record to the subtask that owns its key group.
	ByKey
)

// Edge is an input of a Step.
type Edge struct {
	From   *Step
	Errors bool
	Route  Route
}

// Step is a node with its place in a plan.
type Step struct {
	Node
	Subtasks int
	Edges    []Edge
}

// Plan is a graph that is ready to run.
type Plan struct {
	// Steps come after their inputs, and otherwise in the order given.
	Steps []*Step
}

// NewPlan decides subtasks, routes and chains. The nodes must form a valid
// acyclic graph, and parallelism must be from 1 to keys.Groups.
func NewPlan(nodes []Node, parallelism int) *Plan {
	byID := make(map[string]*Step, len(nodes))
	for _, node := range nodes {
		byID[node.ID] = &Step{Node: node}
	}
	plan := new(Plan)
	var place func(step *Step)
	place = func(step *Step) {
		if step.Subtasks > 0 {
			return
		}
		for _, input := range step.Inputs {
			place(byID[input.Node])
			step.Edges = append(step.Edges, Edge{From: byID[input.Node], Errors: input.Errors})
		}
		step.Subtasks = step.countSubtasks(parallelism)
		for i := range step.Edges {
			step.Edges[i].Route = step.route(step.Edges[i])
		}
		plan.Steps = append(plan.Steps, step)
	}
	for _, node := range nodes {
		place(byID[node.ID])
	}
	return plan
}

func (s *Step) countSubtasks(parallelism int) int {
	if s.Source != nil && s.Source.Traits().Parallel {
		return parallelism
	}
	if s.Operator == nil {
		return 1
	}
	if traits := s.Operator.Traits(); traits.Stateful && !traits.Keyed {
		return 1
	}
	subtasks := 1
	for _, edge := range s.Edges {
		if s.wantsKeys(edge) {
			return parallelism
		}
		subtasks = max(subtasks, edge.From.Subtasks)
	}
	return subtasks
}

func (s *Step) wantsKeys(edge Edge) bool {
	shuffled := !edge.Errors && edge.From.Operator != nil && edge.From.Operator.Traits().Shuffles
	return shuffled || s.Operator.Traits().Keyed
}

func (s *Step) route(edge Edge) Route {
	switch {
	case s.Subtasks > 1 && s.wantsKeys(edge):
		return ByKey
	case len(s.Edges) == 1 && s.Subtasks == edge.From.Subtasks:
		return Chained
	default:
		return Forward
	}
}

// Sources returns the sources whose records reach s without being rejected on the way.
func (s *Step) Sources() []*Step {
	var sources []*Step
	seen := map[*Step]bool{}
	var visit func(step *Step)
	visit = func(step *Step) {
		seen[step] = true
		if step.Source != nil {
			sources = append(sources, step)
		}
		for _, edge := range step.Edges {
			if !edge.Errors && !seen[edge.From] {
				visit(edge.From)
			}
		}
	}
	visit(s)
	return sources
}

// downstream returns the steps that the records of a step reach without being rejected on the way.
func (p *Plan) downstream(step *Step) (steps []*Step) {
	reached := map[*Step]bool{step: true}
	for _, s := range p.Steps {
		if slices.ContainsFunc(s.Edges, func(e Edge) bool { return reached[e.From] && !e.Errors }) {
			reached[s], steps = true, append(steps, s)
		}
	}
	return steps
}

// rekeyedAfter reports whether the records of a step reach an operator that Rekeys.
func (p *Plan) rekeyedAfter(step *Step) bool {
	return slices.ContainsFunc(p.downstream(step), func(s *Step) bool { return s.Operator != nil && s.Operator.Traits().Rekeys })
}

func (p *Plan) step(id string) *Step {
	if i := slices.IndexFunc(p.Steps, func(s *Step) bool { return s.ID == id }); i >= 0 {
		return p.Steps[i]
	}
	return nil
}
