package kafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
)

// producer sends messages without waiting for each, and remembers the first that fails.
type producer struct {
	*client
	// spare holds messages that have been settled.
	spare   sync.Pool
	failure atomic.Pointer[error]
	// lastOffset is that of the message that was settled last.
	lastOffset atomic.Int64
	settle     func(*kgo.Record, error)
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
		p.lastOffset.Store(m.Offset)
		*m = kgo.Record{}
		p.spare.Put(m)
	}
	return p, nil
}

// send takes a copy of m, stamped with now unless it has a time. It blocks
// while the buffer is full, and returns the failure of any earlier message.
func (p *producer) send(ctx context.Context, m *kgo.Record, now time.Time) error {
	own, reused := p.spare.Get().(*kgo.Record)
	if !reused {
		own = new(kgo.Record)
	}
	if *own = *m; own.Timestamp.IsZero() {
		own.Timestamp = now
	}
	p.Produce(ctx, own, p.settle)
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
	now := time.Now()
	return w.maker.each(ctx, batch, rejects, func(m *kgo.Record) error { return w.producer.send(ctx, m, now) })
}

func (w *directWriter) Prepare(ctx context.Context, _ engine.Barrier, _ *engine.Rejects) (engine.Prepared, error) {
	return engine.Prepared{}, w.producer.flush(ctx)
}

func (w *directWriter) Close() error {
	w.producer.Close()
	w.maker.topics.client.Close()
	return nil
}
