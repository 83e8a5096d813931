package gostreams

import (
	"context"
	"fmt"
	"io"
	"reflect"

	"github.com/reugn/go-streams"

	"streamctl/engine"
	"streamctl/engine/value"
)

const (
	onlySplit = "stream"
	batchSize = 256
	// noPosition is the whole of version 1 of the stored position.
	noPosition = 1
)

// Source returns a source type without keys. It reads elements of type T from
// what open returns, until that closes its output, and makes a record of each.
// emits is [engine.Bytes] or [engine.Structured]. open's context ends when the job stops.
//
// Such a source cannot be read again: a crash loses the records that no
// checkpoint covers, and any stop loses those that the source still holds.
func Source[T any](name string, emits engine.Shape, open func(context.Context) (streams.Source, error), record func(T) engine.Record) engine.Type[engine.Source] {
	return engine.Type[engine.Source]{Name: name, New: func() engine.Source { return &source[T]{emits, open, record} }}
}

type source[T any] struct {
	emits  engine.Shape
	open   func(context.Context) (streams.Source, error)
	record func(T) engine.Record
}

func (s *source[T]) Traits() engine.SourceTraits {
	return engine.SourceTraits{Emits: s.emits, Ephemeral: true}
}

func (*source[T]) Discover(context.Context, engine.Task) ([]string, error) {
	return []string{onlySplit}, nil
}

func (s *source[T]) Open(ctx context.Context, _ engine.Task) (engine.Reader, error) {
	ctx, stop := context.WithCancel(ctx)
	opened, err := s.open(ctx)
	if err != nil {
		stop()
		return nil, err
	}
	return &reader[T]{source: s, elements: opened.Out(), stop: stop}, nil
}

type reader[T any] struct {
	source   *source[T]
	elements <-chan any
	stop     context.CancelFunc
	count    uint64
}

func (*reader[T]) Add(context.Context, []engine.Split) error { return nil }

func (r *reader[T]) Poll(ctx context.Context, out *engine.Output) error {
	for range batchSize {
		select {
		case element, open := <-r.elements:
			if !open {
				return io.EOF
			}
			if err := r.emit(element, out); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
		if len(r.elements) == 0 {
			break
		}
	}
	return nil
}

func (r *reader[T]) emit(element any, out *engine.Output) error {
	r.count++
	typed, ok := element.(T)
	if !ok {
		return fmt.Errorf("element %d is a %T, but the source was declared for %s", r.count, element, reflect.TypeFor[T]())
	}
	record := r.source.record(typed)
	record.Origin.Split, record.Origin.Position = onlySplit, r.count
	switch raw := record.Value.Kind() == value.KindRaw; {
	case record.Size() > engine.MaxRecordSize:
		return fmt.Errorf("element %d is larger than the limit of %d MiB for a record", r.count, engine.MaxRecordSize>>20)
	case !record.Value.Missing() && raw != (r.source.emits == engine.Bytes):
		return fmt.Errorf("the value of element %d has the wrong shape; use value.Raw if, and only if, the source emits engine.Bytes", r.count)
	}
	out.Emit(&record)
	return nil
}

func (*reader[T]) Snapshot() ([]engine.Split, error) {
	return []engine.Split{{ID: onlySplit, Position: []byte{noPosition}}}, nil
}

func (r *reader[T]) Close() error {
	r.stop()
	return nil
}
