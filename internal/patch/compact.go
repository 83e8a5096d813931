package patch

import (
	"slices"
	"strings"
)

// Compact drops the steps that later ones make pointless, in place. The result
// gives the same bytes as all the steps on any row that they all apply to.
func Compact(steps []Step) []Step {
	// overwriter holds, per path, the earliest step so far that replaces or removes all that is there.
	overwriter := map[string]*Step{}
	for i := range slices.Backward(steps) {
		step := &steps[i]
		for parent := parentOf(step.Path); parent != "" && step.Op != ""; parent = parentOf(parent) {
			switch {
			case step.Op == Put:
				// It may create the parent, which fixes the parent's place among its siblings.
				delete(overwriter, parent)
			case overwriter[parent] != nil:
				step.Op = ""
			}
		}
		if later := overwriter[step.Path]; step.Op != "" && later != nil {
			absorb(step, later)
		}
		if step.Op != "" && step.Op != Resize {
			overwriter[step.Path] = step
		}
	}
	return slices.DeleteFunc(steps, func(s Step) bool { return s.Op == "" })
}

// absorb clears the Op of one of two steps on the same path, where one can do the work of both.
func absorb(earlier, later *Step) {
	// An item's place is its index, but a step on it may also pad its array, and a resize may lie between.
	_, numeric := arrayIndex(earlier.Path[len(parentOf(earlier.Path))+1:])
	mayBeItem := numeric && earlier.Op != Add && later.Op != Add
	laterSets := later.Op == Set || later.Op == Put
	switch {
	case earlier.Op == Resize:
		earlier.Op = ""
	case mayBeItem:
		if earlier.Op == Set && later.Op == Set {
			earlier.Op = ""
		}
	case laterSets && earlier.Op != Remove:
		earlier.Value, later.Op = later.Value, ""
	case !laterSets && earlier.Op != Put:
		earlier.Op = ""
	}
}

func parentOf(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }
