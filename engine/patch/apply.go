package patch

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"streamctl/engine/value"
)

// longestArray bounds padding with nulls. MongoDB itself pads to 1,500,000 at most.
const longestArray = 2_000_000

// Apply returns the row after the steps. Fields that no step touches keep their bytes and their order.
func Apply(row value.Value, steps []Step) (value.Value, error) {
	root := &node{value: row}
	for _, step := range steps {
		if err := root.apply(step); err != nil {
			return value.Value{}, fmt.Errorf("cannot %s %s: %w", step.Op, step.Path, err)
		}
	}
	var b value.Builder
	root.build(&b, "")
	return b.Finish(), nil
}

// node is a value that is taken apart only if a step goes into it.
type node struct {
	name  string
	value value.Value // missing once removed
	// children is non-nil once the node has been taken apart. byName indexes those of an object.
	children []*node
	byName   map[string]*node
}

func (n *node) isArray() bool { return n.value.Kind() == value.KindArray }

func (n *node) open() error {
	if n.children != nil {
		return nil
	}
	if n.value.Kind() != value.KindObject && !n.isArray() {
		return errors.New("the row has no object or array there")
	}
	n.children, n.byName = []*node{}, map[string]*node{}
	for name, field := range n.value.Fields() {
		child := &node{name: name, value: field}
		n.children = append(n.children, child)
		if !n.isArray() && n.byName[name] == nil {
			n.byName[name] = child
		}
	}
	return nil
}

func (n *node) apply(step Step) error {
	parts := strings.Split(step.Path, "/")[1:]
	if len(parts) > value.MaxDepth {
		return value.ErrTooDeep
	}
	for i, part := range parts {
		if err := n.open(); err != nil {
			return err
		}
		name := unescaper.Replace(part)
		if i == len(parts)-1 && step.Op != Resize {
			return n.edit(step, name)
		}
		if n.child(name) == nil && step.Op == Put {
			if err := n.set(name, value.EmptyObject()); err != nil {
				return err
			}
		}
		if n = n.child(name); n == nil {
			return fmt.Errorf("the row has no %q there", name)
		}
	}
	if !n.isArray() {
		return errors.New("the row has no array there")
	}
	if err := n.open(); err != nil {
		return err
	}
	return n.resize(step.Value.Int())
}

func (n *node) child(name string) *node {
	if !n.isArray() {
		return n.byName[name]
	}
	if index, ok := arrayIndex(name); ok && index < int64(len(n.children)) {
		return n.children[index]
	}
	return nil
}

func arrayIndex(name string) (int64, bool) {
	index, err := strconv.ParseUint(name, 10, 32)
	return int64(index), err == nil
}

func (n *node) edit(step Step, name string) error {
	if step.Op == Set || step.Op == Put {
		return n.set(name, step.Value)
	}
	child := n.child(name)
	switch {
	case n.isArray() && step.Op == Add:
		return errors.New("the row has an array there, not an object")
	case child != nil && n.isArray():
		*child = node{value: value.Null()}
	case child != nil:
		*child = node{}
		delete(n.byName, name)
	}
	if step.Op == Add {
		return n.set(name, step.Value)
	}
	return nil
}

func (n *node) set(name string, v value.Value) error {
	if n.isArray() {
		index, ok := arrayIndex(name)
		if !ok {
			return fmt.Errorf("the row has an array there, and %q is no index", name)
		}
		if err := n.resize(max(index+1, int64(len(n.children)))); err != nil {
			return err
		}
	} else if n.byName[name] == nil {
		n.byName[name] = new(node)
		n.children = append(n.children, n.byName[name])
	}
	*n.child(name) = node{name: name, value: v}
	return nil
}

func (n *node) resize(length int64) error {
	if length < 0 || length > max(longestArray, int64(len(n.children))+1) {
		return fmt.Errorf("an array cannot be padded to %d items", length)
	}
	n.children = slices.Grow(n.children[:min(int(length), len(n.children))], max(int(length)-len(n.children), 0))
	for len(n.children) < int(length) {
		n.children = append(n.children, &node{value: value.Null()})
	}
	return nil
}

func (n *node) build(b *value.Builder, name string) {
	if n.children == nil {
		b.Add(name, n.value)
		return
	}
	b.Begin(name, n.value.Kind())
	for _, child := range n.children {
		child.build(b, child.name)
	}
	b.End()
}
