package recipe

import (
	"fmt"
	"slices"
	"strings"
)

// Comparable reports whether both recipes are known, and in the same terms. If not, the later one is adopted.
func Comparable(earlier, later *Recipe) bool {
	return earlier != nil && later != nil && earlier.Version == later.Version
}

// Reshapes reports whether a row that came by the earlier recipe may now come with other fields or values.
func Reshapes(earlier, later *Recipe) bool {
	if !Comparable(earlier, later) {
		return false
	}
	for source, was := range earlier.Feeds {
		if now, feeds := later.Feeds[source]; feeds && now.Fields != was.Fields {
			return true
		}
	}
	return false
}

// OwnChanges names the settings of the node itself that differ, or returns "".
func OwnChanges(earlier, later *Recipe) string {
	return strings.Join(earlier.Settings.differences(later.Settings), ", ")
}

// Changes says, for people, how the way from a source differs. It is empty if the same rows come by both.
func Changes(earlier, later Feed) (changes []string) {
	if earlier.Rows == later.Rows {
		return nil
	}
	gone, added := unmatched(earlier.Steps, later.Steps), unmatched(later.Steps, earlier.Steps)
	for _, now := range added {
		i := slices.IndexFunc(gone, func(was Step) bool { return was.ID == now.ID && was.Type == now.Type })
		if i < 0 {
			changes = append(changes, now.name()+" was added")
			continue
		}
		changes = append(changes, fmt.Sprintf("%s has another %s", now.name(), strings.Join(gone[i].Settings.differences(now.Settings), ", ")))
		gone = slices.Delete(gone, i, i+1)
	}
	for _, was := range gone {
		changes = append(changes, was.name()+" was removed")
	}
	if len(changes) == 0 {
		return []string{"the operators behind source " + later.Steps[0].ID + " have another order or other inputs"}
	}
	return changes
}

// unmatched returns the steps for which no other does the same, whatever its id.
func unmatched(steps, others []Step) (left []Step) {
	spare := map[string]int{}
	for i := range others {
		spare[others[i].Meaning()]++
	}
	for _, step := range steps {
		meaning := step.Meaning()
		spare[meaning]--
		if spare[meaning] < 0 {
			left = append(left, step)
		}
	}
	return left
}

func (s *Step) name() string { return s.ID + " (" + s.Type + ")" }
