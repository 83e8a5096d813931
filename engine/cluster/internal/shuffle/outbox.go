package shuffle

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
	"streamctl/engine/dataflow"
	"streamctl/engine/internal/keyedstate"
	"streamctl/engine/keys"
	"streamctl/engine/kit/kafkaclient"
)

// A batch leaves once it has batchBytes. pieceBytes is well within the brokers' default limit on a message.
const batchBytes, pieceBytes = 128 << 10, 512 << 10

// Outbox is the sink through which the tasks of one stage write to the topic of a later one.
type Outbox struct {
	Target kafkaclient.LogOptions
	Topic  string
	// Stage is the number of the writing stage, and Partitions that of the later one's slots.
	Stage, Partitions int
}

// Traits implements engine.Sink.
func (*Outbox) Traits() engine.SinkTraits {
	return engine.SinkTraits{Guarantee: engine.ExactlyOnce, NeedsStore: true, Parallel: true}
}

// Open implements engine.Sink.
func (o *Outbox) Open(ctx context.Context, task engine.Task, from engine.Restored) (engine.Writer, error) {
	topics, err := kafkaclient.OpenCatalog(ctx, &o.Target, task.Log, o.Topic)
	if err != nil {
		return nil, err
	}
	log, err := kafkaclient.OpenLog(ctx, task, topics, from)
	if err != nil {
		topics.Close()
		return nil, err
	}
	send := func(ctx context.Context, partition int, value []byte) error {
		return log.Append(ctx, &kgo.Record{Topic: o.Topic, Partition: int32(partition), Value: value})
	}
	return &outboxWriter{Log: log, topics: topics, router: newRouter(sender{o.Stage, task.Slot}, task.Slots, o.Partitions, send)}, nil
}

type outboxWriter struct {
	*kafkaclient.Log
	*router
	topics *kafkaclient.Catalog
}

func (w *outboxWriter) Prepare(ctx context.Context, barrier engine.Barrier, rejects *engine.Rejects) (engine.Prepared, error) {
	if err := w.flush(ctx); err != nil {
		return engine.Prepared{}, err
	}
	return w.Log.Prepare(ctx, barrier, rejects)
}

func (w *outboxWriter) Close() error {
	defer w.topics.Close()
	return w.Log.Close()
}

// router turns records into the messages of the partitions that own their key groups.
type router struct {
	header  header
	batches []batchWriter
	// send must not keep value.
	send         func(ctx context.Context, partition int, value []byte) error
	key, message []byte
}

func newRouter(from sender, slots, partitions int, send func(context.Context, int, []byte) error) *router {
	return &router{header: header{sender: from, slots: slots}, batches: make([]batchWriter, partitions), send: send}
}

func (w *router) Write(ctx context.Context, batch []engine.Record, _ *engine.Rejects) (err error) {
	for i := 0; i < len(batch) && err == nil; i++ {
		if r := &batch[i]; r.Op.IsFence() {
			err = w.broadcast(ctx, r, false)
		} else if len(w.batches) == 1 && dataflow.Continues(batch, i) {
			w.batches[0].add(r, false) // A sink that keeps positions needs the records of each in one batch.
		} else {
			err = w.add(ctx, w.partitionOf(r), r, false)
		}
	}
	return err
}

// WriteShared implements dataflow.SharedFenceWriter.
func (w *router) WriteShared(ctx context.Context, fence *engine.Record) error {
	return w.broadcast(ctx, fence, true)
}

func (w *router) partitionOf(r *engine.Record) int {
	if len(w.batches) == 1 {
		return 0
	}
	if r.Identity != nil {
		return keyedstate.Owner(keys.GivenGroup(r.Identity), len(w.batches))
	}
	w.key = keys.AppendRoute(w.key[:0], r.Key, r.Origin.Split)
	return keyedstate.Owner(keys.Group(w.key), len(w.batches))
}

func (w *router) broadcast(ctx context.Context, fence *engine.Record, shared bool) (err error) {
	for partition := 0; partition < len(w.batches) && err == nil; partition++ {
		err = w.add(ctx, partition, fence, shared)
	}
	return err
}

func (w *router) add(ctx context.Context, partition int, r *engine.Record, shared bool) error {
	if w.batches[partition].add(r, shared); len(w.batches[partition].data) < batchBytes {
		return nil
	}
	return w.sendBatch(ctx, partition)
}

func (w *router) flush(ctx context.Context) (err error) {
	for partition := 0; partition < len(w.batches) && err == nil; partition++ {
		err = w.sendBatch(ctx, partition)
	}
	return err
}

func (w *router) sendBatch(ctx context.Context, partition int) error {
	b, h := &w.batches[partition], w.header
	h.toFollow = (len(b.data) - 1) / pieceBytes
	for piece := range slices.Chunk(b.data, pieceBytes) {
		w.message = append(h.append(w.message[:0]), piece...)
		if err := w.send(ctx, partition, w.message); err != nil {
			return err
		}
		h.piece, h.toFollow = h.piece+1, h.toFollow-1
	}
	b.reset()
	return nil
}
