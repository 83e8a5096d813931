package synxdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/kit/recordcodec"
	"streamctl/engine/kit/staging"
)

// largestEntry leaves room for a key, a value and a value before that have grown since their source.
const largestEntry = 16 * engine.MaxRecordSize

// usualFlushInterval is the default of flush.interval. Whoever sets a longer one wants large batches more than quick ones.
const usualFlushInterval = time.Second

// stagingWriter keeps the records in the checkpoint, and loads them once that is
// durable. Write does not touch the pipeline, and Prepare never overlaps Commit.
type stagingWriter struct {
	pipeline *pipeline
	// restored is the number of the last segment that an earlier run wrote.
	restored int64
	handover handover

	// The open segment.
	segments staging.Writer
	encoder  recordcodec.Encoder
	entry    []byte
	size     int
	// timer asks for the checkpoint that flush.interval calls for.
	timer *time.Timer
}

func newStagingWriter(p *pipeline, blobs checkpoint.BlobStore) *stagingWriter {
	w := &stagingWriter{pipeline: p, restored: p.state.Sealed, segments: staging.Writer{Blobs: blobs}}
	p.state.Seen = nil
	w.handover = handover{task: p.task, loaded: p.state.Loaded, splits: map[splitID]*handedSplit{}}
	w.timer = time.AfterFunc(p.config.Flush.Interval, p.task.RequestCheckpoint)
	w.timer.Stop()
	return w
}

func (w *stagingWriter) Write(ctx context.Context, batch []engine.Record, _ *engine.Rejects) error {
	if len(w.handover.loaded) == 0 {
		return w.stage(ctx, batch)
	}
	for i := range batch {
		repeats, err := w.handover.repeats(ctx, &batch[i])
		if repeats {
			w.pipeline.task.Monitor.Count("replayed_records_skipped", 1)
		} else if err == nil {
			err = w.stage(ctx, batch[i:i+1])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *stagingWriter) stage(ctx context.Context, batch []engine.Record) error {
	flush := &w.pipeline.config.Flush
	if w.segments.Entries() == 0 {
		w.timer.Reset(flush.Interval)
	}
	wasFull := flush.reached(int(w.segments.Entries()), w.size)
	for i := range batch {
		w.entry = w.encoder.Append(w.entry[:0], &batch[i])
		if err := w.segments.Append(ctx, w.entry); err != nil {
			return err
		}
		w.size += payloadSize(&batch[i])
	}
	if !wasFull && flush.reached(int(w.segments.Entries()), w.size) {
		w.pipeline.task.RequestCheckpoint()
	}
	return nil
}

func (w *stagingWriter) Prepare(ctx context.Context, barrier engine.Barrier, rejects *engine.Rejects) (prepared engine.Prepared, err error) {
	p := w.pipeline
	w.timer.Stop()
	if w.segments.Entries() > 0 {
		p.state.Sealed++
		staged, err := w.segments.Seal(ctx, p.state.Sealed)
		if err != nil {
			return prepared, err
		}
		prepared.Staged, w.encoder, w.size = []checkpoint.Committable{staged}, recordcodec.Encoder{}, 0
	}
	if err := p.retryWaiting(barrier.Ended && p.state.Progress.Segments == p.state.Sealed); err != nil {
		return prepared, err
	}
	w.handover.prune()
	prepared.Prompt = p.config.Flush.Interval <= usualFlushInterval
	prepared.State, err = p.snapshot(barrier, rejects)
	return prepared, err
}

// Commit need not repeat its rejects: the database keeps them until the state of a checkpoint says that they were emitted.
func (w *stagingWriter) Commit(ctx context.Context, staged checkpoint.Committable, rejects *engine.Rejects) error {
	defer w.pipeline.emitRejects(rejects)
	s, err := staging.SegmentOf(staged)
	loaded := w.pipeline.state.Progress.Segments
	switch {
	case err != nil, s.Number <= loaded:
		return err
	case s.Number != loaded+1:
		return fmt.Errorf("segment %d is to be loaded, but the database has only %d", s.Number, loaded)
	case s.Number <= w.restored:
		// The checksum shows only at the end, when some batches would be committed already.
		err = w.read(ctx, s, staged.Blobs[0], func(blob io.Reader) error {
			if _, err := io.Copy(io.Discard, blob); err != nil {
				return s.Unreadable(err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return w.read(ctx, s, staged.Blobs[0], func(blob io.Reader) error { return w.load(s, staging.NewReader(blob, largestEntry)) })
}

func (w *stagingWriter) read(ctx context.Context, s staging.Segment, blob checkpoint.Blob, use func(io.Reader) error) error {
	file, err := w.segments.Blobs.Open(ctx, blob)
	if err != nil {
		return s.Unreadable(err)
	}
	return errors.Join(use(file), file.Close())
}

func (w *stagingWriter) load(s staging.Segment, entries *staging.Reader) error {
	p, at := w.pipeline, &w.pipeline.state.Progress
	decoder := recordcodec.Decoder{PartialUpdates: true}
	for n, loaded := int64(1), at.Records; n <= s.Entries; n++ {
		r, err := nextRecord(entries, &decoder)
		if err == nil && n == s.Entries {
			err = entries.End()
		}
		if err != nil {
			return s.Unreadable(err)
		}
		if n <= loaded {
			continue
		}
		if r.Op.IsFence() {
			if err := p.flush(); err != nil {
				return err
			}
		}
		at.Records = n
		if n == s.Entries {
			at.Segments, at.Records = s.Number, 0
		}
		if p.add(&r) {
			if err := p.flush(); err != nil {
				return err
			}
		}
	}
	return p.drain()
}

func nextRecord(entries *staging.Reader, decoder *recordcodec.Decoder) (engine.Record, error) {
	entry, err := entries.Next()
	if err != nil {
		return engine.Record{}, err
	}
	return decoder.Decode(string(entry))
}

func (w *stagingWriter) Close() error {
	w.timer.Stop()
	return errors.Join(w.pipeline.close(), w.segments.Close())
}
