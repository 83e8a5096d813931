package kafka

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
)

// producer sends messages without waiting for each, and remembers the first that fails.
type producer struct {
	*client
	failure atomic.Pointer[error]
	settle  func(*kgo.Record, error)
}

func newProducer(topics *catalog, more ...kgo.Opt) (*producer, error) {
	cl, err := topics.config.dial(topics.log, append(topics.config.producerOptions(topics), more...)...)
	if err != nil {
		return nil, err
	}
	cl.events.warning.Store(true)
	p := &producer{client: cl}
	p.settle = func(m *kgo.Record, err error) {
		if err != nil {
			const longestKey = 100
			doing := fmt.Sprintf("writing a message of %d bytes with the key %q to %s", len(m.Value), m.Key[:min(len(m.Key), longestKey)], m.Topic)
			p.failure.CompareAndSwap(nil, new(cl.explain(doing, err)))
		}
	}
	return p, nil
}

// send blocks while the buffer is full. It returns the failure of any earlier message.
func (p *producer) send(ctx context.Context, m *kgo.Record) error {
	p.Produce(ctx, m, p.settle)
	return p.failed()
}

// flush returns nil only if every message so far was acknowledged. The library's own Flush does not tell.
func (p *producer) flush(ctx context.Context) error {
	if err := p.Flush(ctx); err != nil {
		return p.explain("writing messages", err)
	}
	return p.failed()
}

func (p *producer) failed() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// directWriter delivers at least once: it sends at once, and a checkpoint waits for the acknowledgements.
type directWriter struct {
	maker    *messageMaker
	producer *producer
}

func openDirectWriter(topics *catalog) (*directWriter, error) {
	p, err := newProducer(topics)
	return &directWriter{newMessageMaker(topics), p}, err
}

func (w *directWriter) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	return w.maker.each(ctx, batch, rejects, func(m *kgo.Record) error { return w.producer.send(ctx, m) })
}

func (w *directWriter) Prepare(ctx context.Context, _ engine.Barrier, _ *engine.Rejects) (engine.Prepared, error) {
	return engine.Prepared{}, w.producer.flush(ctx)
}

func (w *directWriter) Close() error {
	w.producer.Close()
	w.maker.topics.client.Close()
	return nil
}
