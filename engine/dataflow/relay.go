package dataflow

import (
	"context"

	"streamctl/engine"
	"streamctl/engine/internal/align"
)

// Sender is the Writer of a relay. Besides records, it carries their inputs and the signals to a later stage.
type Sender interface {
	engine.Writer
	// From says by which of the relay's inputs the records of the next calls of Write come.
	From(input int)
	// Fence carries a copy of a fence, even one whose records have all been dropped.
	Fence(ctx context.Context, id align.FenceID, records []align.Fenced) error
	// Advance states the progress behind all records so far.
	Advance(p align.Progress)
}

// RelayReader is the Reader of a relay.
type RelayReader interface {
	engine.Reader
	// Receive is called in place of Poll, and on the same terms.
	Receive(ctx context.Context, to Receiver) error
}

// Receiver takes, in order, what an earlier stage has sent. An input is a place among the edges that reach the stage.
type Receiver interface {
	Record(input int, r *engine.Record) error
	Fence(id align.FenceID, records []align.Fenced) error
	Advance(p align.Progress) error
}

// receiver is the Receiver that a relay's subtask offers.
type receiver struct{ *subtask }

func (r receiver) Record(input int, record *engine.Record) error {
	if input != r.relayed {
		if err := r.handOn(); err != nil {
			return err
		}
		r.relayed = input
	}
	r.out.Emit(record)
	return nil
}

func (r receiver) Fence(id align.FenceID, records []align.Fenced) error {
	if err := r.handOn(); err != nil {
		return err
	}
	r.observeFenced(records)
	return r.downstream(r.raiseFence(id, records))
}

func (r receiver) Advance(p align.Progress) error {
	if err := r.handOn(); err != nil {
		return err
	}
	return r.downstream(r.advance(p))
}

func (r receiver) handOn() error {
	source, _ := r.node.(*sourceNode)
	return r.downstream(source.deliver())
}

func (r receiver) downstream(err error) error {
	r.downstreamErr = err
	return err
}

// signalWaits calls for the checkpoint that publishes a signal, where a record in its place would.
func (s *subtask) signalWaits() {
	if sink, _ := s.node.(*sinkNode); sink.prompt {
		s.attempt.job.outputWaits()
	}
}
