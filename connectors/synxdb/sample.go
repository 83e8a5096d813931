package synxdb

import (
	"slices"
	"unique"

	"github.com/cespare/xxhash/v2"
)

type tableID = unique.Handle[name]

// sampleSpacing is the number of children that one in a sample stands for.
const sampleSpacing = 64

// sampleChildren leaves out most rows of the tables that nothing refers to. It keeps each table's last, which is the likeliest to be early.
func sampleChildren(changes []*change) (sample []*change) {
	met := map[*table]bool{}
	var previous *table
	for i, ch := range slices.Backward(changes) {
		// By key, since a later change of the row may spare it the parent that an earlier one needs.
		lot := uint64(i)
		if ch.key != "" {
			lot = xxhash.Sum64String(ch.key)
		}
		last := ch.table != previous && !met[ch.table]
		previous = ch.table
		if last {
			met[ch.table] = true
		}
		if last || ch.table.referenced() || lot%sampleSpacing == 0 {
			sample = append(sample, ch)
		}
	}
	slices.Reverse(sample)
	return sample
}

// holdEarly deals with children whose topic is far ahead of their parents'. Where a table's sample ends in a long run
// that is nearly all hindered, all its changes from there on wait, unseen.
func holdEarly(changes, sample, hindered []*change) {
	starts := earlyRuns(sample, hindered)
	for _, ch := range slices.Backward(changes) {
		switch before, open := starts[ch.table.id]; {
		case ch == before:
			delete(starts, ch.table.id)
		case open:
			ch.wait()
		}
	}
}

// earlyRuns returns, for each table with such a run, the sampled change before it, or nil if there is none.
func earlyRuns(sample, hindered []*change) map[tableID]*change {
	const shortest, costOfMiss = 16, 3
	isHindered := make(map[*change]bool, len(hindered))
	for _, ch := range hindered {
		isHindered[ch] = true
	}
	type run struct {
		score, best int
		before      *change
	}
	runs := map[tableID]run{}
	for _, ch := range slices.Backward(sample) {
		if ch.table.referenced() || ch.verb == verbDelete {
			continue
		}
		r := runs[ch.table.id]
		if !isHindered[ch] {
			r.score -= costOfMiss
			if r.before == nil {
				r.before = ch
			}
		} else if r.score++; r.score > r.best {
			r.best, r.before = r.score, nil
		}
		runs[ch.table.id] = r
	}
	starts := map[tableID]*change{}
	for t, r := range runs {
		if r.best >= shortest {
			starts[t] = r.before
		}
	}
	return starts
}
