package kafka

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

// stagingWriter delivers exactly once. It keeps the messages in the checkpoint,
// and publishes them once that is durable. So no transaction spans a
// checkpoint, and none can time out with data that exists nowhere else.
type stagingWriter struct {
	maker     *messageMaker
	blobs     checkpoint.BlobStore
	state     state
	publisher *publisher

	// The segment being written. blob is nil until it has a message.
	blob     checkpoint.BlobWriter
	messages int64
	encoder  segmentEncoder
	buffer   []byte
}

func openStagingWriter(ctx context.Context, task engine.Task, topics *catalog, from engine.Restored) (*stagingWriter, error) {
	w := &stagingWriter{maker: newMessageMaker(topics), blobs: from.Blobs, state: state{Version: stateVersion, Lineage: rand.Text()}}
	if from.State != nil {
		if err := decodeVersioned("state", from.State, stateVersion, &w.state); err != nil {
			return nil, err
		}
	}
	w.publisher = newPublisher(task, topics, from.Blobs, w.state, int64(len(from.Pending)))
	return w, w.publisher.open(ctx)
}

func (w *stagingWriter) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	const writeSize = 256 << 10
	return w.maker.each(ctx, batch, rejects, func(m *kgo.Record) error {
		w.buffer = w.encoder.append(w.buffer, m)
		if w.messages++; len(w.buffer) < writeSize {
			return nil
		}
		return w.writeOut(ctx)
	})
}

func (w *stagingWriter) writeOut(ctx context.Context) (err error) {
	if w.blob == nil {
		if w.blob, err = w.blobs.Create(ctx); err != nil {
			return err
		}
	}
	_, err = w.blob.Write(w.buffer)
	w.buffer = w.buffer[:0]
	return err
}

// Prepare never overlaps Commit, so it may use the publisher.
func (w *stagingWriter) Prepare(ctx context.Context, _ engine.Barrier, _ *engine.Rejects) (prepared engine.Prepared, err error) {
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

func (w *stagingWriter) seal(ctx context.Context) (staged checkpoint.Committable, err error) {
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

func (w *stagingWriter) Commit(ctx context.Context, staged checkpoint.Committable, _ *engine.Rejects) error {
	var s segment
	if err := decodeVersioned("segment", staged.Data, segmentVersion, &s); err != nil {
		return err
	}
	return w.publisher.publish(ctx, s, staged.Blobs[0])
}

func (w *stagingWriter) Close() error {
	w.publisher.drop()
	w.maker.topics.client.Close()
	if w.blob != nil {
		return w.blob.Discard() // No checkpoint names it.
	}
	return nil
}
