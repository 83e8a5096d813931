package dataflow

import (
	"slices"

	"streamctl/engine"
)

// Bound is where a split is to stop.
type Bound struct {
	Position []byte
	// Covers is what engine.SourceTraits.Covers gives.
	Covers func(*engine.Record) bool
}

// limiter keeps a reader's records and positions within the bounds of its splits.
type limiter struct {
	bounds  map[string]Bound
	reached map[string]bool
}

// trim removes what lies beyond the bounds. splits are the reader's.
func (l *limiter) trim(out *engine.Output, splits []engine.Split) {
	if l.bounds == nil {
		return
	}
	idOf := func(r *engine.Record) string {
		if len(splits) == 1 {
			return splits[0].ID // Its records may name parts of it.
		}
		return r.Origin.Split
	}
	// Rejects are not in order with the records, so one that lies beyond says nothing of those.
	out.Rejected = slices.DeleteFunc(out.Rejected, func(reject engine.Reject) bool {
		bound, bounded := l.bounds[idOf(&reject.Record)]
		return bounded && !bound.Covers(&reject.Record)
	})
	out.Records = slices.DeleteFunc(out.Records, func(r engine.Record) bool {
		id := idOf(&r)
		if bound, bounded := l.bounds[id]; bounded && !bound.Covers(&r) {
			l.reached[id] = true
		}
		return l.reached[id]
	})
}

// clamp takes back the splits that have gone beyond their bounds.
func (l *limiter) clamp(splits []engine.Split) {
	for i := range splits {
		if l.reached[splits[i].ID] {
			splits[i].Position = l.bounds[splits[i].ID].Position
		}
	}
}
