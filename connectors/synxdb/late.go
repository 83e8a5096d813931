package synxdb

import (
	"context"

	"streamctl/engine"
	"streamctl/engine/seek"
)

var (
	_ seek.LateWriter = (*offsetWriter)(nil)
	_ seek.LateWriter = (*stagingWriter)(nil)
	_ seek.Replacer   = (*offsetWriter)(nil)
	_ seek.Replacer   = (*stagingWriter)(nil)
)

// WriteLate implements seek.LateWriter.
func (w *offsetWriter) WriteLate(_ context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := 0; i < len(batch) && w.fault == nil; i++ {
		if batch[i].Op.IsFence() {
			w.fault = w.flush()
		}
		if w.fault == nil && w.pipeline.add(&batch[i]) {
			w.fault = w.flush()
		}
	}
	w.pipeline.emitRejects(rejects)
	return w.fault
}

// WriteLate implements seek.LateWriter.
func (w *stagingWriter) WriteLate(ctx context.Context, batch []engine.Record, _ *engine.Rejects) error {
	return w.stage(ctx, batch)
}

// Replaces implements seek.Replacer.
func (w *offsetWriter) Replaces(_ context.Context, r *engine.Record) (bool, error) {
	return w.pipeline.config.replaces(r), nil
}

// Replaces implements seek.Replacer.
func (w *stagingWriter) Replaces(_ context.Context, r *engine.Record) (bool, error) {
	return w.pipeline.config.replaces(r), nil
}

// replaces does not go by the record's key, since the table's primary key serves without one.
func (c *config) replaces(r *engine.Record) bool { return r.Op != engine.OpAppend || c.Upsert }
