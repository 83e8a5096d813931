package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
	"streamctl/internal/kafkaclient"
)

// directWriter delivers at least once: it sends at once, and a checkpoint waits for the acknowledgements.
type directWriter struct {
	maker    *messageMaker
	producer *kafkaclient.Producer
}

func openDirectWriter(maker *messageMaker, monitor engine.Monitor) (*directWriter, error) {
	p, err := kafkaclient.NewProducer(maker.topics, kafkaclient.ReportOutages(monitor))
	return &directWriter{maker, p}, err
}

func (w *directWriter) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	now := time.Now()
	return w.maker.each(ctx, batch, rejects, func(m *kgo.Record) error { return w.producer.Send(ctx, m, now) })
}

func (w *directWriter) Prepare(ctx context.Context, _ engine.Barrier, _ *engine.Rejects) (engine.Prepared, error) {
	return engine.Prepared{}, w.producer.Flush(ctx)
}

func (w *directWriter) Close() error {
	w.producer.Close()
	w.maker.topics.Close()
	return nil
}

// stagingWriter delivers exactly once.
type stagingWriter struct {
	*kafkaclient.Log
	maker *messageMaker
}

func openStagingWriter(ctx context.Context, task engine.Task, maker *messageMaker, from engine.Restored) (*stagingWriter, error) {
	maker.reusesRoom = true // The log copies each message at once.
	log, err := kafkaclient.OpenLog(ctx, task, maker.topics, from)
	return &stagingWriter{log, maker}, err
}

func (w *stagingWriter) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	return w.maker.each(ctx, batch, rejects, func(m *kgo.Record) error { return w.Append(ctx, m) })
}

func (w *stagingWriter) Close() error {
	defer w.maker.topics.Close()
	return w.Log.Close()
}
