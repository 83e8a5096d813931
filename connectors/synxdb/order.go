package synxdb

import (
	"cmp"
	"maps"
	"slices"

	"streamctl/engine"
)

// phase says when a step is loaded among those of tables that are tied by foreign keys.
type phase uint8

const (
	// phaseWrite goes from the tables that are referred to, to those that refer to them.
	phaseWrite phase = iota
	// phaseDelete follows, and goes the other way. It holds the deletes of tables that are referred to.
	phaseDelete
	phases
)

// mustFollowOthers reports whether a change to a table that is referred to would
// have another effect if it were loaded before the changes that the drafts hold.
func (c *compiler) mustFollowOthers(d *draft, ch *change) bool {
	t := d.table
	if ch.verb == verbDelete {
		return false
	}
	// Some sources do not report what a cascade deletes. This row may be one of those, and must not inherit its children.
	if c.cascading && ch.record.Op == engine.OpInsert && t.cascades && !c.deletedFrom[t.name] && slices.ContainsFunc(t.references, (*foreignKey).acts) {
		return true
	}
	// A new value in a column that is referred to must reach the rows that have been written with the old one.
	if !t.cascadesUpdates || ch.record.Op == engine.OpInsert || ch.record.Op == engine.OpRead {
		return false
	}
	for _, other := range c.drafts {
		if other.table.refersTo(t) && len(other.steps)+len(other.window.slots) > 0 {
			return true
		}
	}
	return false
}

// closeDrafts moves the steps of all drafts to the arrangement.
func (c *compiler) closeDrafts() {
	var open []*draft
	for d := range maps.Values(c.drafts) {
		clear(d.appends)
		c.closeWindow(d)
		if len(d.steps) > 0 {
			open = append(open, d)
		}
	}
	// One order of locking for all writers.
	slices.SortFunc(open, func(a, b *draft) int { return cmp.Compare(a.table.name.quoted(), b.table.name.quoted()) })
	groups := parentsFirst(open)
	for _, group := range groups {
		c.takeSteps(group, phaseWrite)
	}
	for _, group := range slices.Backward(groups) {
		c.takeSteps(group, phaseDelete)
	}
	for _, d := range open {
		d.steps = nil
	}
	c.cascading = false
}

func (c *compiler) takeSteps(group []*draft, p phase) {
	cyclic := len(group) > 1 || group[0].table.refersTo(group[0].table)
	var together []*step
	for _, d := range group {
		for _, s := range d.steps {
			switch {
			case s.phase != p:
			case cyclic && s.staged() && !s.vacates && !s.moves() && !s.table.rules:
				together = append(together, s)
			default:
				c.steps = append(c.steps, s)
			}
		}
	}
	c.cycles++
	for _, s := range together {
		s.cycle, c.steps = c.cycles, append(c.steps, s)
	}
}

// parentsFirst groups the drafts whose tables refer to each other in a cycle, and
// puts each group after those that it refers to. That is Tarjan's algorithm.
func parentsFirst(drafts []*draft) (groups [][]*draft) {
	const placed = 1 << 30
	var stack []*draft
	depth := map[*draft]int{}
	var visit func(d *draft) (lowest int)
	visit = func(d *draft) int {
		if at, seen := depth[d]; seen {
			return at
		}
		own := len(stack)
		lowest := own
		depth[d], stack = own, append(stack, d)
		for _, parent := range drafts {
			if d.table.refersTo(parent.table) {
				lowest = min(lowest, visit(parent))
			}
		}
		if lowest < own {
			return lowest
		}
		for _, member := range stack[own:] {
			depth[member] = placed
		}
		groups, stack = append(groups, slices.Clone(stack[own:])), stack[:own]
		return placed
	}
	for _, d := range drafts {
		visit(d)
	}
	return groups
}
