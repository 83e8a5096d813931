package expression

import (
	"strings"

	"github.com/expr-lang/expr/ast"
)

// invariants holds the results of those parts of a loop's body that are the same for each item, such as
// the array in value.a[#]. Each is computed when it is first needed, so one that is never reached cannot fail.
type invariants struct{ results []any }

// result tells a part that gave nil from one that has not run.
type result struct{ x any }

// forget ends a run.
func (v *invariants) forget() { clear(v.results) }

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

// hoist makes the loops of a rewritten tree keep their invariants.
func (w *rewriter) hoist(root *ast.Node) *invariants {
	// loopOf gives the innermost loop around each place. The walk meets inner loops first.
	loopOf := map[*ast.Node]ast.Node{}
	var places []*ast.Node
	var declarations []*ast.VariableDeclaratorNode
	ast.Walk(root, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.VariableDeclaratorNode:
			declarations = append(declarations, n)
		case *ast.PredicateNode:
			ast.Walk(&n.Node, visitor(func(place *ast.Node) {
				if loopOf[place] == nil {
					loopOf[place], places = n, append(places, place)
				}
			}))
		}
	}))
	var invariant []*ast.Node
	readers := map[string][]int{}
	for _, place := range places {
		if variables, constant := dependenciesOf(place, loopOf); constant {
			for name := range variables {
				readers[name] = append(readers[name], len(invariant))
			}
			invariant = append(invariant, place)
		}
	}
	kept := &invariants{results: make([]any, len(invariant))}
	for i, place := range invariant {
		*place = w.once(*place, &kept.results[i])
	}
	for _, n := range declarations {
		n.Value = w.call(n, unary(func(x any) (any, error) {
			for _, i := range readers[n.Name] {
				kept.results[i] = nil
			}
			return x, nil
		}), n.Value)
	}
	return kept
}

// dependenciesOf returns the variables that a node reads, and whether it is worth keeping and reads no item of a loop around it.
func dependenciesOf(place *ast.Node, loopOf map[*ast.Node]ast.Node) (variables map[string]bool, constant bool) {
	switch n := (*place).(type) {
	case *ast.CallNode, *ast.BuiltinNode:
	case *ast.IdentifierNode:
		if !isVariable(n) {
			return nil, false
		}
	default:
		return nil, false
	}
	variables = map[string]bool{}
	openLoops, jumps := map[ast.Node]bool{}, false
	ast.Walk(place, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.IdentifierNode:
			variables[n.Value] = true
		case *ast.PointerNode:
			openLoops[loopOf[node]] = true
		case *ast.PredicateNode:
			delete(openLoops, n)
		case *ast.MemberNode:
			jumps = jumps || n.Optional // To the end of its chain, which may lie outside.
		}
	}))
	return variables, len(openLoops) == 0 && !jumps
}

func isVariable(n *ast.IdentifierNode) bool {
	for _, f := range additions {
		if f.Name == n.Value {
			return false
		}
	}
	return !strings.HasPrefix(n.Value, "$")
}

// once returns a node that runs node only while slot is empty.
func (w *rewriter) once(node ast.Node, slot *any) ast.Node {
	recall := w.call(node, func(...any) (any, error) { return *slot, nil })
	keep := w.call(node, unary(func(x any) (any, error) {
		if list, is := load(x).([]any); is {
			x = list // Anything else stays as it is stored, so that a copy keeps its kind.
		}
		*slot = result{x}
		return *slot, nil
	}), node)
	return w.call(node, unary(func(x any) (any, error) {
		kept, err := as[result](x)
		return kept.x, err
	}), &ast.BinaryNode{Operator: "??", Left: recall, Right: keep})
}
