package synxdb

import (
	"slices"
	"strconv"
	"testing"
)

// childRows returns two changes of each of some rows of one table.
func childRows(t *testing.T, rows int) (changes []*change) {
	children := tiedTables(newConfig(t, ""), "a", "parents", "children")[1]
	for n := range 2 * rows {
		changes = append(changes, &change{table: children, edit: edit{verb: verbPut, key: strconv.Itoa(n/2) + "\t"}})
	}
	return changes
}

func TestASampleHoldsWholeRows(t *testing.T) {
	changes := childRows(t, 6400)
	sample := sampleChildren(changes)
	if len(sample) < 100 || len(sample) > 400 || sample[len(sample)-1] != changes[len(changes)-1] {
		t.Fatalf("the sample has %d changes; want about 200, and the last", len(sample))
	}
	for i := 0; i < len(sample)-2; i += 2 {
		if sample[i].key != sample[i+1].key {
			t.Errorf("the sample has only one change of row %s", sample[i].key)
		}
	}
}

func TestOnlyALongRunOfEarlyChildrenWaitsUnseen(t *testing.T) {
	const all, slack = 12800, 10 * sampleSpacing
	for name, c := range map[string]struct {
		early func(place int) bool
		from  int
	}{
		"all":        {func(int) bool { return true }, 0},
		"a half":     {func(place int) bool { return place >= all/2 }, all / 2},
		"a few":      {func(place int) bool { return place >= all-100 }, all},
		"every 2nd":  {func(place int) bool { return place%4 < 2 }, all},
		"the oldest": {func(place int) bool { return place < all/2 }, all},
	} {
		changes := childRows(t, all/2)
		sample := sampleChildren(changes)
		holdEarly(changes, sample, slices.DeleteFunc(slices.Clone(sample), func(ch *change) bool { return !c.early(slices.Index(changes, ch)) }))
		held := len(waiting(changes))
		if from := all - held; from > c.from || from < c.from-slack || c.from == all && held > 0 || len(waiting(changes[from:])) != held {
			t.Errorf("with %s early, %d changes wait; want those from %d on", name, held, c.from)
		}
	}
}
