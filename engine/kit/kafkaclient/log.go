package kafkaclient

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/checkpoint"
	"streamctl/checkpoint/versioned"
	"streamctl/engine"
	"streamctl/engine/kit/staging"
)

const stateVersion = 1

// state is what a checkpoint holds of an exactly-once sink, besides its segments.
type state struct {
	Version int `json:"version"`
	// Lineage is drawn at the sink's first start. Without it, a sink that starts
	// afresh would take an earlier one's marker for its own, and skip its output.
	Lineage string `json:"lineage"`
	// Sealed is the number of the last segment.
	Sealed int64 `json:"sealed"`
	// Apart says that the marker has a key of its own, because the usual one is in use by another job.
	Apart bool `json:"apart,omitempty"`
}

// Log delivers exactly once. It keeps the messages in the checkpoint,
// and publishes them once that is durable. So no transaction spans a
// checkpoint, and none can time out with data that exists nowhere else.
type Log struct {
	state     state
	publisher *publisher
	segments  staging.Writer
	entry     []byte
	restored  bool
}

// OpenLog shuts out the previous writer with the target's transactional id.
func OpenLog(ctx context.Context, task engine.Task, topics *Catalog, from engine.Restored) (*Log, error) {
	w := &Log{segments: staging.Writer{Blobs: from.Blobs}, state: state{Version: stateVersion, Lineage: rand.Text()}}
	if w.restored = from.State != nil; w.restored {
		if err := versioned.Decode("state", from.State, stateVersion, &w.state); err != nil {
			return nil, err
		}
	}
	w.publisher = newPublisher(task, topics, from, w.state)
	return w, w.publisher.open(ctx)
}

// Sign makes each marker say who has published where, and a sink without a checkpoint heed what other markers
// say. Call it before the first Prepare. vouch is asked after each fault, and fails if a topic is lost. Both run on the goroutine of Commit too.
func (w *Log) Sign(sign func() Signature, vouch func(context.Context) error) {
	w.publisher.sign, w.publisher.vouch, w.publisher.first = sign, vouch, !w.restored
}

// Append stages a copy of m, which the brokers must be able to take: it would block all behind it.
func (w *Log) Append(ctx context.Context, m *kgo.Record) error {
	w.entry = appendMessage(w.entry[:0], m)
	return w.segments.Append(ctx, w.entry)
}

// Prepare is that of engine.Writer. It never overlaps Commit, so it may use the publisher.
func (w *Log) Prepare(ctx context.Context, _ engine.Barrier, _ *engine.Rejects) (prepared engine.Prepared, err error) {
	if err := w.publisher.recover(ctx); err != nil {
		return prepared, err
	}
	w.state.Apart = w.publisher.apart
	if w.segments.Entries() > 0 {
		w.state.Sealed++
		staged, err := w.segments.Seal(ctx, w.state.Sealed)
		if err != nil {
			return prepared, err
		}
		prepared.Staged = append(prepared.Staged, staged)
	}
	prepared.Prompt = true
	prepared.State, err = json.Marshal(w.state)
	return prepared, err
}

// Commit is that of engine.Committer.
func (w *Log) Commit(ctx context.Context, staged checkpoint.Committable, _ *engine.Rejects) error {
	s, err := staging.SegmentOf(staged)
	if err != nil {
		return err
	}
	return w.publisher.publish(ctx, s, staged.Blobs[0])
}

// Close leaves the catalog open.
func (w *Log) Close() error {
	w.publisher.drop()
	return w.segments.Close()
}
