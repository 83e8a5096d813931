package synxdb

import (
	"context"

	"streamctl/engine"
)

// handover drops the records that the sink has loaded by offsets, after it has gone over to counting
// checkpoints. The database may have been ahead of the checkpoint, so the sources repeat those.
type handover struct {
	task engine.Task
	// loaded is part of the state. A split leaves it once a checkpoint has passed its offset.
	loaded offsets
	splits map[splitID]*handedSplit
}

type handedSplit struct {
	// at is zero if nothing is to be dropped.
	at offset
	// count is how many records have come with the last position of at.
	count  int
	passed bool
}

func (h *handover) repeats(ctx context.Context, r *engine.Record) (bool, error) {
	id := splitID{r.Origin.Source, r.Origin.Split}
	at, listed := h.loaded[id.source][id.split]
	if !listed {
		return false, nil
	}
	s := h.splits[id]
	if s == nil {
		generation, err := h.task.Generation(ctx, id.source, id.split)
		if err != nil {
			return false, err
		}
		s = new(handedSplit)
		if at.belongsTo(generation) {
			s.at = at
		}
		h.splits[id] = s
	}
	next := r.Origin.Position + 1
	if next == s.at.Next {
		s.count++
	}
	s.passed = s.passed || next >= s.at.Next
	return s.at.covers(offset{Next: next, Count: s.count}), nil
}

// prune is called at a barrier. Between two, an operator may pass a split's records on in another order.
func (h *handover) prune() {
	for id, s := range h.splits {
		if s.passed {
			h.loaded.remove(id.source, id.split)
			delete(h.splits, id)
		}
	}
}
