package synxdb

import (
	"context"
	"sync"
	"time"

	"streamctl/engine"
)

// offsetWriter commits as records arrive, with the positions of their splits,
// and drops what its sources repeat after a restart.
type offsetWriter struct {
	// mu guards the rest against the timer.
	mu       sync.Mutex
	pipeline *pipeline
	timer    *time.Timer
	// fault ends the writer. It may have come up on the timer's goroutine.
	fault error

	splits map[splitID]*split
	// last is the split of the previous record.
	last   *split
	warned bool
}

type splitID struct{ source, split string }

type split struct {
	splitID
	// seen ends with the last record that has arrived, and taken with the last that is or will be loaded.
	seen, taken offset
}

func newOffsetWriter(p *pipeline) *offsetWriter {
	w := &offsetWriter{pipeline: p, splits: map[splitID]*split{}}
	if p.state.Progress.Offsets == nil {
		p.state.Progress.Offsets = offsets{}
	}
	if p.state.Seen == nil {
		p.state.Seen = offsets{}
	}
	w.timer = time.AfterFunc(p.config.Flush.Interval, w.flushOnTime)
	return w
}

func (w *offsetWriter) flushOnTime() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fault != nil {
		return
	}
	if w.fault = w.flush(); w.fault != nil {
		w.pipeline.task.RequestCheckpoint() // Prepare reports it.
	}
}

func (w *offsetWriter) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := 0; i < len(batch) && w.fault == nil; i++ {
		at := &batch[i].Origin
		continues := i+1 < len(batch) && batch[i+1].Origin.Position == at.Position && batch[i+1].Origin.Split == at.Split && batch[i+1].Origin.Source == at.Source
		w.fault = w.take(ctx, &batch[i], continues)
	}
	w.pipeline.emitRejects(rejects)
	return w.fault
}

// take is told whether the next record has the same position.
func (w *offsetWriter) take(ctx context.Context, r *engine.Record, continues bool) error {
	p := w.pipeline
	s, err := w.splitOf(ctx, &r.Origin)
	if err != nil {
		return err
	}
	if err := s.see(ctx, p.task, r, continues); err != nil {
		return err
	}
	if s.taken.covers(s.seen) {
		p.task.Monitor.Count("replayed_records_skipped", 1)
		return nil
	}
	if r.Op.IsFence() {
		if len(w.splits) > 1 && !w.warned {
			w.warned = true
			p.task.Log.Warn("a "+r.Op.String()+" is in order only with the rows of its own partition, but the sink reads several", "origin", r.Origin.String())
		}
		if err := w.flush(); err != nil {
			return err
		}
	}
	s.taken = s.seen
	if p.filling.records == 0 {
		w.timer.Reset(p.config.Flush.Interval)
	}
	if p.add(r) {
		return w.flush()
	}
	return nil
}

func (w *offsetWriter) splitOf(ctx context.Context, origin *engine.Origin) (*split, error) {
	id := splitID{origin.Source, origin.Split}
	if w.last != nil && w.last.splitID == id {
		return w.last, nil
	}
	if w.last = w.splits[id]; w.last != nil {
		return w.last, nil
	}
	p := w.pipeline
	generation, err := p.task.Generation(ctx, id.source, id.split)
	if err != nil {
		return nil, err
	}
	s := &split{splitID: id}
	if seen := p.state.Seen[id.source][id.split]; seen.belongsTo(generation) {
		s.seen.Next = seen.Next
	}
	if taken := p.state.Progress.Offsets[id.source][id.split]; taken.belongsTo(generation) {
		s.taken = taken
	}
	s.seen.Generation, w.splits[id], w.last = generation, s, s
	return s, nil
}

// see moves seen behind a record.
func (s *split) see(ctx context.Context, task engine.Task, r *engine.Record, continues bool) (err error) {
	next, count := r.Origin.Position+1, 1
	switch {
	case next > s.seen.Next:
	case next == s.seen.Next && s.seen.Count > 0 && (s.seen.Partial || r.Op.IsFence()):
		count += s.seen.Count
	default:
		// The log was cut back or made anew, so these are other records than those loaded under their positions.
		task.Log.Warn("a split has gone back, and is loaded from there", "source", s.source, "split", s.split, "from", s.seen.Next, "to", r.Origin.Position)
		s.taken = offset{}
		s.seen.Generation, err = task.Generation(ctx, s.source, s.split)
	}
	s.seen.Next, s.seen.Count, s.seen.Partial = next, count, continues || r.Op.IsFence()
	return err
}

func (w *offsetWriter) flush() error {
	for _, s := range w.splits {
		if s.taken != (offset{}) {
			w.pipeline.state.Progress.Offsets.set(s.source, s.split, s.taken)
		}
	}
	return w.pipeline.flush()
}

// Prepare commits first, so the database is never behind a checkpoint.
func (w *offsetWriter) Prepare(_ context.Context, barrier engine.Barrier, rejects *engine.Rejects) (prepared engine.Prepared, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fault == nil {
		w.fault = w.flush()
	}
	if w.fault == nil {
		w.fault = w.pipeline.wait()
	}
	if w.fault == nil {
		w.fault = w.pipeline.retryWaiting(barrier.Ended)
	}
	if w.fault != nil {
		return prepared, w.fault
	}
	for _, s := range w.splits {
		w.pipeline.state.Seen.set(s.source, s.split, offset{Generation: s.seen.Generation, Next: s.seen.Next})
	}
	prepared.State, err = w.pipeline.snapshot(barrier, rejects)
	return prepared, err
}

func (w *offsetWriter) Close() error {
	w.pipeline.cancel() // A flush on the timer's goroutine then lets go.
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.fault = context.Canceled
	return w.pipeline.close()
}
