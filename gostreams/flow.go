// Package gostreams runs the flows, sources and sinks of
// github.com/reugn/go-streams as nodes of a pipeline.
//
// A flow keeps the pipeline's guarantees, because it is drained before each
// checkpoint. Sources and sinks of go-streams know nothing of checkpoints, so
// a crash loses the records that they hold.
package gostreams

import (
	"context"
	"errors"
	"fmt"

	"github.com/reugn/go-streams"
	"github.com/reugn/go-streams/extension"

	"streamctl/engine"
)

// Operator returns an operator type without keys that passes records through
// one or more flows in turn, as [NewProcessor] describes.
//
// What a flow has not given back by the end of a batch leaves with the next batch
// or checkpoint. traits.MaxWait drains the flows sooner. traits.Pointwise is ignored.
func Operator(name string, traits engine.OperatorTraits, first func() streams.Flow, rest ...func() streams.Flow) engine.Type[engine.Operator] {
	traits.Pointwise = false
	return engine.Type[engine.Operator]{Name: name, New: func() engine.Operator { return &operator{traits, first, rest} }}
}

type operator struct {
	traits engine.OperatorTraits
	first  func() streams.Flow
	rest   []func() streams.Flow
}

func (o *operator) Traits() engine.OperatorTraits { return o.traits }

func (o *operator) Open(ctx context.Context, _ engine.Task, _ engine.State) (engine.Processor, error) {
	return NewProcessor(ctx, o.first, o.rest...), nil
}

// Processor is an [engine.Processor] that is made of flows.
type Processor struct {
	ctx   context.Context
	first func() streams.Flow
	rest  []func() streams.Flow
	// in and out are the ends of the running flows, or nil after a drain.
	in  chan<- any
	out chan any
}

// NewProcessor returns the processor for an operator that has keys of its own.
// ctx is the one given to [engine.Operator.Open].
//
// The first flow gets each record as an [engine.Record]. The last must emit
// elements of the types engine.Record, []engine.Record or [engine.Reject].
// Truncate and ddl records pass by the flows.
//
// Closing a flow's input is the only way to drain it, so each function is called
// again after every drain, and must return a new flow. Windows and folds end there.
func NewProcessor(ctx context.Context, first func() streams.Flow, rest ...func() streams.Flow) *Processor {
	return &Processor{ctx: ctx, first: first, rest: rest}
}

func (p *Processor) start() {
	last := p.first()
	p.in, p.out = last.In(), make(chan any)
	for _, next := range p.rest {
		last = last.Via(next())
	}
	// Some flows do their work in To, so reading from Out would bypass it.
	go last.To(extension.NewChanSink(p.out))
}

// Process implements [engine.Processor].
func (p *Processor) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		if batch[i].Op.IsFence() {
			out.Emit(&batch[i])
		} else if err := p.send(batch[i], out); err != nil {
			return err
		}
	}
	return nil
}

// send takes what the flows emit while it waits, or they would block each other.
func (p *Processor) send(record any, out *engine.Output) error {
	if p.out == nil {
		p.start()
	}
	for {
		select {
		case p.in <- record:
			return nil
		case element, open := <-p.out:
			if !open {
				return errEndedEarly
			}
			if err := collect(element, out); err != nil {
				return err
			}
		case <-p.ctx.Done():
			return p.ctx.Err()
		}
	}
}

var errEndedEarly = errors.New("a flow closed its output while its input was open, so records would be lost")

// Flush implements [engine.Processor]. It drains the flows.
func (p *Processor) Flush(out *engine.Output) error {
	p.closeInput()
	for p.out != nil {
		select {
		case element, open := <-p.out:
			if !open {
				p.out = nil
			} else if err := collect(element, out); err != nil {
				return err
			}
		case <-p.ctx.Done():
			return p.ctx.Err()
		}
	}
	return nil
}

// Close abandons what the flows hold. They cannot be interrupted, so they run out in the background.
func (p *Processor) Close() error {
	p.closeInput()
	if p.out != nil {
		go discard(p.out)
		p.out = nil
	}
	return nil
}

func (p *Processor) closeInput() {
	if p.in != nil {
		close(p.in)
		p.in = nil
	}
}

func discard(elements <-chan any) {
	for open := true; open; {
		_, open = <-elements
	}
}

func collect(element any, out *engine.Output) error {
	switch e := element.(type) {
	case engine.Record:
		out.Emit(&e)
	case []engine.Record:
		out.Records = append(out.Records, e...)
	case engine.Reject:
		if e.Reason == nil {
			return errors.New("a flow emitted an engine.Reject without a Reason")
		}
		out.Reject(&e.Record, e.Reason)
	default:
		return fmt.Errorf("a flow emitted a %T; the last flow must emit engine.Record, []engine.Record or engine.Reject", element)
	}
	return nil
}
