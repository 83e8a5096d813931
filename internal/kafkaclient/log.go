package kafkaclient

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/checkpoint"
	"streamctl/engine"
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
}

// Log delivers exactly once. It keeps the messages in the checkpoint,
// and publishes them once that is durable. So no transaction spans a
// checkpoint, and none can time out with data that exists nowhere else.
type Log struct {
	blobs     checkpoint.BlobStore
	state     state
	publisher *publisher

	// The segment being written. blob is nil until it has a message.
	blob     checkpoint.BlobWriter
	messages int64
	encoder  segmentEncoder
	buffer   []byte
}

// OpenLog shuts out the previous writer with the target's transactional id.
func OpenLog(ctx context.Context, task engine.Task, topics *Catalog, from engine.Restored) (*Log, error) {
	w := &Log{blobs: from.Blobs, state: state{Version: stateVersion, Lineage: rand.Text()}}
	if from.State != nil {
		if err := DecodeVersioned("state", from.State, stateVersion, &w.state); err != nil {
			return nil, err
		}
	}
	w.publisher = newPublisher(task, topics, from.Blobs, w.state, int64(len(from.Pending)))
	return w, w.publisher.open(ctx)
}

// Append stages a copy of m, which the brokers must be able to take: it would block all behind it.
func (w *Log) Append(ctx context.Context, m *kgo.Record) error {
	const writeSize = 256 << 10
	w.buffer = w.encoder.append(w.buffer, m)
	if w.messages++; len(w.buffer) < writeSize {
		return nil
	}
	return w.writeOut(ctx)
}

func (w *Log) writeOut(ctx context.Context) (err error) {
	if w.blob == nil {
		if w.blob, err = w.blobs.Create(ctx); err != nil {
			return err
		}
	}
	_, err = w.blob.Write(w.buffer)
	w.buffer = w.buffer[:0]
	return err
}

// Prepare is that of engine.Writer. It never overlaps Commit, so it may use the publisher.
func (w *Log) Prepare(ctx context.Context, _ engine.Barrier, _ *engine.Rejects) (prepared engine.Prepared, err error) {
	if err := w.publisher.recover(ctx); err != nil {
		return prepared, err
	}
	if w.messages > 0 {
		staged, err := w.seal(ctx)
		if err != nil {
			return prepared, err
		}
		prepared.Staged = append(prepared.Staged, staged)
	}
	prepared.State, err = json.Marshal(w.state)
	return prepared, err
}

func (w *Log) seal(ctx context.Context) (staged checkpoint.Committable, err error) {
	if err := w.writeOut(ctx); err != nil {
		return staged, err
	}
	blob, err := w.blob.Seal()
	if w.blob = nil; err != nil {
		return staged, err
	}
	w.state.Sealed++
	staged.Blobs = []checkpoint.Blob{blob}
	staged.Data, err = json.Marshal(segment{segmentVersion, w.state.Sealed, w.messages})
	w.messages = 0
	return staged, err
}

// Commit is that of engine.Committer.
func (w *Log) Commit(ctx context.Context, staged checkpoint.Committable, _ *engine.Rejects) error {
	var s segment
	if err := DecodeVersioned("segment", staged.Data, segmentVersion, &s); err != nil {
		return err
	}
	return w.publisher.publish(ctx, s, staged.Blobs[0])
}

// Close leaves the catalog open.
func (w *Log) Close() error {
	w.publisher.drop()
	if w.blob != nil {
		return w.blob.Discard() // No checkpoint names it.
	}
	return nil
}
