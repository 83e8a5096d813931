package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
	"streamctl/engine/kit/kafkaclient"
)

var (
	_ engine.Committer = (*stagingWriter)(nil)
	_ engine.Placer    = (*directWriter)(nil)
	_ engine.Placer    = (*stagingWriter)(nil)
)

// directWriter delivers at least once: it sends at once, and a checkpoint waits for the acknowledgements.
type directWriter struct {
	*messageMaker
	producer *kafkaclient.Producer
	// fenced is for the compacted topics of a task that can move, and otherwise nil.
	fenced *kafkaclient.Fenced
}

func openDirectWriter(maker *messageMaker, task engine.Task) (*directWriter, error) {
	p, err := kafkaclient.NewProducer(maker.topics, kafkaclient.ReportOutages(task.Monitor))
	w := &directWriter{messageMaker: maker, producer: p}
	if task.Moves {
		w.fenced = kafkaclient.NewFenced(task, maker.topics, p)
	}
	return w, err
}

func (w *directWriter) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	now := time.Now()
	return w.witness.explain(ctx, w.each(ctx, batch, rejects, func(m *kgo.Record) error {
		if w.fenced != nil && w.topic.Compacted {
			return w.fenced.Send(ctx, m, now)
		}
		return w.producer.Send(ctx, m, now)
	}))
}

func (w *directWriter) Prepare(ctx context.Context, barrier engine.Barrier, _ *engine.Rejects) (prepared engine.Prepared, err error) {
	if err = w.producer.Flush(ctx); err == nil && w.fenced != nil {
		err = w.fenced.Flush(ctx)
	}
	if err != nil {
		return prepared, w.witness.explain(ctx, err)
	}
	if err := w.witness.watch(ctx, barrier.Final); err != nil {
		return prepared, err
	}
	prepared.State, err = w.witness.encodeState(nil)
	return prepared, err
}

func (w *directWriter) Close() error {
	if w.fenced != nil {
		w.fenced.Close()
	}
	w.producer.Close()
	w.close()
	return nil
}

// stagingWriter delivers exactly once.
type stagingWriter struct {
	*kafkaclient.Log
	*messageMaker
}

func openStagingWriter(ctx context.Context, task engine.Task, maker *messageMaker, from engine.Restored) (*stagingWriter, error) {
	maker.reusesRoom = true // The log copies each message at once.
	log, err := kafkaclient.OpenLog(ctx, task, maker.topics, from)
	if err != nil {
		return nil, err
	}
	log.Sign(maker.witness.signature, func(ctx context.Context) error { return maker.witness.watch(ctx, true) })
	return &stagingWriter{log, maker}, nil
}

func (w *stagingWriter) Prepare(ctx context.Context, barrier engine.Barrier, rejects *engine.Rejects) (prepared engine.Prepared, err error) {
	if err := w.witness.watch(ctx, barrier.Final); err != nil {
		return prepared, err
	}
	if prepared, err = w.Log.Prepare(ctx, barrier, rejects); err == nil {
		prepared.State, err = w.witness.encodeState(prepared.State)
	}
	return prepared, err
}

func (w *stagingWriter) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	return w.each(ctx, batch, rejects, func(m *kgo.Record) error { return w.Append(ctx, m) })
}

func (w *stagingWriter) Close() error {
	defer w.close()
	return w.Log.Close()
}
