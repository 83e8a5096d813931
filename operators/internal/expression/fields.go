package expression

import (
	"slices"

	"github.com/expr-lang/expr/ast"

	"streamctl/engine/value"
)

// Fields returns the top-level fields of value that the expression names, sorted. whole says that
// it may read any other too, as it does with keys(value) or value[name].
func (e *Expression) Fields() (names []string, whole bool) { return e.fields, e.whole }

// HasItsFields reports whether row, which may be partial, has all that the expression reads of value.
func (e *Expression) HasItsFields(row value.Value) bool {
	return !e.whole && !slices.ContainsFunc(e.fields, func(name string) bool { return row.Get(name).Missing() })
}

// fieldsRead gives what Fields returns for a tree.
func fieldsRead(root ast.Node) (names []string, whole bool) {
	finder := fieldFinder{unnamed: map[ast.Node]bool{}}
	ast.Walk(&root, &finder)
	slices.Sort(finder.names)
	return slices.Compact(finder.names), len(finder.unnamed) > 0
}

type fieldFinder struct {
	names []string
	// unnamed holds each use of value until its parent, which is visited later, turns out to name a field.
	unnamed map[ast.Node]bool
}

func (f *fieldFinder) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if n.Value == "value" {
			f.unnamed[n] = true
		}
	case *ast.MemberNode:
		f.read(n.Node, n.Property)
	case *ast.BinaryNode:
		if n.Operator == "in" {
			f.read(n.Right, n.Left)
		}
	}
}

func (f *fieldFinder) read(object, selector ast.Node) {
	if name, named := selector.(*ast.StringNode); named && isName(object, "value") {
		f.names = append(f.names, name.Value)
		delete(f.unnamed, object)
	}
}
