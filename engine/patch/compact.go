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
	putSeen := false
	for i := range slices.Backward(steps) {
		step := &steps[i]
		covered := false
		for parent := parentOf(step.Path); parent != "" && !covered; parent = parentOf(parent) {
			covered = overwriter[parent] != nil
		}
		switch {
		case covered && step.Op != Put:
			step.Op = ""
			continue
		case covered, putSeen && step.Op == Resize:
			// A put may create its parents, which fixes their place, or brings back what was cut. Nothing merges across that.
			clear(overwriter)
		}
		putSeen = putSeen || step.Op == Put
		if later := overwriter[step.Path]; later != nil {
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
