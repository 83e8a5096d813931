package gostreams

import (
	"context"
	"fmt"
	"time"

	"github.com/reugn/go-streams"

	"streamctl/engine"
)

const (
	handedOver engine.Guarantee = "handed over (a crash loses what the sink holds)"
	// completionTimeout keeps a stuck sink from holding up the job's end for good.
	completionTimeout = 30 * time.Second
)

// Sink returns a sink type without keys. It makes an element of each record,
// and hands it to what open returns. If element fails, the record is rejected,
// as is every patch. When the job stops, the sink's input is closed, and it has
// 30 seconds to complete before open's context ends.
//
// Such a sink confirms nothing: a crash loses the records that it holds, and
// the job does not learn of a write that fails.
func Sink[T any](name string, needs engine.Shape, open func(context.Context) (streams.Sink, error), element func(engine.Record) (T, error)) engine.Type[engine.Sink] {
	return engine.Type[engine.Sink]{Name: name, New: func() engine.Sink { return &sink[T]{needs, open, element} }}
}

type sink[T any] struct {
	needs   engine.Shape
	open    func(context.Context) (streams.Sink, error)
	element func(engine.Record) (T, error)
}

func (s *sink[T]) Traits() engine.SinkTraits {
	return engine.SinkTraits{Needs: s.needs, Takes: engine.PartialRows, Refuses: []engine.Op{engine.OpPatch}, Guarantee: handedOver, Rewinds: true}
}

func (s *sink[T]) Open(ctx context.Context, _ engine.Task, _ engine.Restored) (engine.Writer, error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	opened, err := s.open(ctx)
	if err != nil {
		stop()
		return nil, err
	}
	return &writer[T]{s.element, opened, stop}, nil
}

type writer[T any] struct {
	element func(engine.Record) (T, error)
	target  streams.Sink
	stop    context.CancelFunc
}

func (w *writer[T]) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	for i := range batch {
		element, err := w.element(batch[i])
		if err != nil {
			rejects.Reject(&batch[i], err)
			continue
		}
		select {
		case w.target.In() <- element:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Prepare cannot drain the sink: that would close it, and a new one may start its target afresh.
func (*writer[T]) Prepare(context.Context, engine.Barrier, *engine.Rejects) (engine.Prepared, error) {
	return engine.Prepared{}, nil
}

func (w *writer[T]) Close() error {
	defer w.stop()
	close(w.target.In())
	completed := make(chan struct{})
	go func() {
		w.target.AwaitCompletion()
		close(completed)
	}()
	select {
	case <-completed:
		return nil
	case <-time.After(completionTimeout):
		return fmt.Errorf("the sink did not complete within %s, so the records that it holds are lost", completionTimeout)
	}
}
