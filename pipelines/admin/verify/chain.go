package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"streamctl/engine"
	"streamctl/engine/dataflow"
)

// chain passes records along a path, one at a time, so that each result has a record to answer for it.
type chain struct {
	*Path
	stages []*stage
	// last are the inputs of the sink.
	last    []input
	arrived []engine.Record
	first   [1]engine.Record
}

// stage is an operator at work.
type stage struct {
	step      *dataflow.Step
	processor engine.Processor
	rekeys    bool
	inputs    []input
	out       engine.Output
}

// input is a source, or else a stage.
type input struct {
	source string
	stage  *stage
}

// outcome is what has become of a record. It is valid until the next one passes.
type outcome struct {
	arrived []engine.Record
	// rejected says that an operator has turned something down.
	rejected bool
	// blocking holds those rejects after which the target keeps a row as it was. A key_by deletes the row instead.
	blocking []engine.Reject
}

// openChain gives each stateful operator the result of one call of newState.
func (p *Path) openChain(ctx context.Context, log *slog.Logger, newState func() engine.State) (*chain, error) {
	c, stages := &chain{Path: p}, map[*dataflow.Step]*stage{}
	inputsOf := func(step *dataflow.Step) (inputs []input) {
		for _, edge := range step.Edges {
			inputs = append(inputs, input{edge.From.ID, stages[edge.From]})
		}
		return inputs
	}
	for _, step := range p.Operators {
		traits, task := step.Operator.Traits(), p.taskOf(step, log)
		var state engine.State
		if traits.Stateful {
			state = newState()
		}
		processor, err := step.Operator.Open(ctx, task, state)
		if err == nil {
			stages[step] = &stage{step: step, processor: processor, rekeys: traits.Rekeys, inputs: inputsOf(step)}
			c.stages = append(c.stages, stages[step])
			if keeper, ok := processor.(engine.SplitProcessor); ok {
				err = keeper.Restore(nil)
			}
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("operator %s: %w", step.ID, err), c.close())
		}
	}
	c.last = inputsOf(p.Sink)
	return c, nil
}

// taskOf returns the task of a source or an operator of the path.
func (p *Path) taskOf(step *dataflow.Step, log *slog.Logger) engine.Task {
	task := Task(step.ID, log)
	task.Upserted, task.Once = true, true
	task.TopicsApart = func(id string) bool {
		return slices.ContainsFunc(p.Sources, func(s *dataflow.Step) bool { return s.ID == id && s.Source.Traits().TopicsApart })
	}
	return task
}

func (c *chain) close() (err error) {
	for _, s := range c.stages {
		if closer, ok := s.processor.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}

func (c *chain) recordsOf(in input) []engine.Record {
	switch {
	case in.stage != nil:
		return in.stage.out.Records
	case in.source == c.first[0].Origin.Source:
		return c.first[:]
	default:
		return nil
	}
}

func (c *chain) pass(source string, r *engine.Record) (o outcome, err error) {
	c.first[0] = *r
	c.first[0].Origin.Source = source
	for _, s := range c.stages {
		s.out.Records, s.out.Rejected = s.out.Records[:0], s.out.Rejected[:0]
		for _, in := range s.inputs {
			if batch := c.recordsOf(in); s.step.Type == throttleType {
				s.out.Records = append(s.out.Records, batch...)
			} else if len(batch) > 0 {
				err = errors.Join(err, s.processor.Process(batch, &s.out), s.processor.Flush(&s.out))
			}
		}
		if err != nil {
			return o, fmt.Errorf("operator %s: %w", s.step.ID, err)
		}
		for _, reject := range s.out.Rejected {
			if o.rejected = true; !s.rekeys {
				reject.Reason = fmt.Errorf("operator %s rejects it: %w", s.step.ID, reject.Reason)
				o.blocking = append(o.blocking, reject)
			}
		}
	}
	c.arrived = c.arrived[:0]
	for _, in := range c.last {
		c.arrived = append(c.arrived, c.recordsOf(in)...)
	}
	o.arrived = c.arrived
	return o, nil
}
