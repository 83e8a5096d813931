package synxdb

import (
	"context"

	"streamctl/engine"
)

var (
	_ engine.Replacer = (*offsetWriter)(nil)
	_ engine.Replacer = (*stagingWriter)(nil)
)

// lateWriter is what both writers of the sink are.
type lateWriter interface {
	writeLate(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error
}

// WriteLate implements engine.PositionKeeper.
func (*config) WriteLate(ctx context.Context, opened engine.Writer, batch []engine.Record, rejects *engine.Rejects) error {
	w, err := engine.OwnWriter[lateWriter](opened)
	if err != nil {
		return err
	}
	return w.writeLate(ctx, batch, rejects)
}

func (w *offsetWriter) writeLate(_ context.Context, batch []engine.Record, rejects *engine.Rejects) error {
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

func (w *stagingWriter) writeLate(ctx context.Context, batch []engine.Record, _ *engine.Rejects) error {
	return w.stage(ctx, batch)
}

// Replaces implements engine.Replacer.
func (w *offsetWriter) Replaces(_ context.Context, r *engine.Record) (bool, error) {
	return w.pipeline.config.replaces(r), nil
}

// Replaces implements engine.Replacer.
func (w *stagingWriter) Replaces(_ context.Context, r *engine.Record) (bool, error) {
	return w.pipeline.config.replaces(r), nil
}

// replaces does not go by the record's key, since the table's primary key serves without one.
func (c *config) replaces(r *engine.Record) bool { return r.Op != engine.OpAppend || c.Upsert }
