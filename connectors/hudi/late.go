package hudi

import (
	"context"

	"streamctl/engine"
)

var _ engine.Replacer = (*writer)(nil)

// WriteLate implements engine.PositionKeeper. A tracker whose offsets are lost tracks nothing, so one stands in for each table's.
func (*config) WriteLate(ctx context.Context, opened engine.Writer, batch []engine.Record, rejects *engine.Rejects) error {
	w, err := engine.OwnWriter[*writer](opened)
	if err != nil {
		return err
	}
	kept := map[*target]offsetTracker{}
	defer func() {
		for t, offsets := range kept {
			t.offsets = offsets
		}
	}()
	for i := range batch {
		t, err := w.targetOf(ctx, &batch[i])
		if err != nil {
			return err
		}
		if t != nil && !t.offsets.Lost {
			kept[t], t.offsets.Lost = t.offsets, true
		}
	}
	return w.Write(ctx, batch, rejects)
}

// Replaces implements engine.Replacer.
func (w *writer) Replaces(ctx context.Context, r *engine.Record) (bool, error) {
	t, err := w.targetOf(ctx, r)
	switch {
	case t == nil:
		return false, err
	case t.definition == nil:
		// A newer delete leaves no trace of itself in a table that has no row yet.
		return r.Op != engine.OpAppend && w.config.Operation != operationAppend || w.config.wantsUpserts(), nil
	default:
		return t.definition.Upserts(), nil
	}
}
