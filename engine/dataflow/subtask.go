package dataflow

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/rows"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/internal/retry"
)

// node is an open source, operator or sink.
type node interface {
	// snapshot returns the node's part of a checkpoint.
	snapshot(barrier engine.Barrier, out *engine.Output) (checkpoint.Node, error)
	close() error
}

// consumer is a node with inputs.
type consumer interface {
	process(records []engine.Record, out *engine.Output) error
	flush(out *engine.Output) error
}

// subtask is one of the parallel copies of a step. It hands what its node produces to the subtasks that read it.
type subtask struct {
	attempt *attempt
	step    *Step
	index   int
	worker  *worker
	meter   *subtaskMeter
	// ctx is the attempt's, under which the node's retries are seen as its faults.
	ctx context.Context

	node     node
	consumer consumer // nil for a source
	// maxBatch, if set, is the most records that the consumer gets in one call.
	maxBatch int

	out             engine.Output
	records, errors outlet
	// trails has what passed has returned for each source.
	trails map[string][]string
}

// outlet is the readers of one output.
type outlet struct {
	chained   []*subtask
	exchanges []*exchange
}

func (s *subtask) outlet(errors bool) *outlet {
	if errors {
		return &s.errors
	}
	return &s.records
}

// begin ties the subtask to its attempt's context.
func (s *subtask) begin() {
	node := s.attempt.job.meters.nodes[s.step.ID]
	s.meter, s.ctx = node.subtasks[s.index], retry.WithWatcher(s.attempt.ctx, node.watch)
}

func (s *subtask) push(records []engine.Record) error {
	for s.maxBatch > 0 && len(records) > s.maxBatch {
		if err := s.push(records[:s.maxBatch]); err != nil {
			return err
		}
		records = records[s.maxBatch:]
	}
	s.meter.beginWork(len(records))
	if err := s.consumer.process(records, &s.out); err != nil {
		return s.step.blame(err)
	}
	return s.deliver()
}

func (s *subtask) flush() error {
	if s.consumer == nil {
		return nil
	}
	s.meter.enter(busy)
	if err := s.consumer.flush(&s.out); err != nil {
		return s.step.blame(err)
	}
	return s.deliver()
}

// passBarrier takes the snapshot, and passes the barrier on behind everything that the node still had.
func (s *subtask) passBarrier(barrier engine.Barrier) error {
	if err := s.flush(); err != nil {
		return err
	}
	s.meter.enter(busy)
	state, err := s.node.snapshot(barrier, &s.out)
	if err != nil {
		return s.step.blame(err)
	}
	if err := s.deliver(); err != nil {
		return err
	}
	s.attempt.snapshots <- snapshot{s, state}
	s.meter.enter(blocked)
	defer s.meter.enter(waiting)
	for _, out := range [...]*outlet{&s.records, &s.errors} {
		err := out.signal(s.attempt.ctx, message{barrier: &barrier}, func(next *subtask) error { return next.passBarrier(barrier) })
		if err != nil {
			return err
		}
	}
	return nil
}

// deliver empties s.out into the outlets.
func (s *subtask) deliver() error {
	s.out.Rejected = slices.DeleteFunc(s.out.Rejected, func(reject engine.Reject) bool { return !isReal(reject) })
	records := s.out.Records
	size := s.observe(records, len(s.out.Rejected))
	defer s.meter.enter(waiting)
	if err := s.deliverRejects(); err != nil || len(records) == 0 {
		return err
	}
	if sole := s.records.soleChannel(); sole != nil && !size.fenced && size.memory <= 2*batchBytes && cap(records) <= mostAdopted {
		return sole.send(s.attempt.ctx, message{batch: adopt(&s.out.Records, size.memory)})
	}
	defer func() {
		clear(records)
		s.out.Records = records[:0]
	}()
	if !size.fenced {
		return s.records.push(s.attempt.ctx, records)
	}
	start := 0
	for i := range records {
		if !records[i].Op.IsFence() {
			continue
		}
		if err := s.records.push(s.attempt.ctx, records[start:i]); err != nil {
			return err
		}
		if err := s.raiseFence(records[i]); err != nil {
			return err
		}
		start = i + 1
	}
	return s.records.push(s.attempt.ctx, records[start:])
}

// isReal is false for a tentative delete. A node that cannot take one could not have taken its row.
func isReal(reject engine.Reject) bool { return !reject.Record.Marks.Has(engine.Tentative) }

// outputSize is what one pass over a node's output finds.
type outputSize struct {
	memory int
	fenced bool
}

// observe counts output that is about to be handed on, and shows it to the taps.
func (s *subtask) observe(records []engine.Record, rejected int) (size outputSize) {
	payload := 0
	for i := range records {
		r := &records[i]
		payload += len(r.Key.Payload()) + len(r.Value.Payload())
		size.memory += r.Size()
		size.fenced = size.fenced || r.Op.IsFence()
	}
	s.meter.beginDelivery(len(records), payload, rejected)
	s.meter.node.records.offer(records)
	return size
}

func (s *subtask) deliverRejects() error {
	rejected := s.out.Rejected
	if len(rejected) == 0 {
		return nil
	}
	s.out.Rejected = nil
	for i := range rejected {
		if r := &rejected[i].Record; r.Op == engine.OpPatch && r.Marks.Has(engine.UnknownRow) {
			rejected[i].Reason = rows.ErrUnknownRow // The node's own would ask for the keeper that it already has.
		}
	}
	if len(s.errors.chained)+len(s.errors.exchanges) == 0 {
		first := &rejected[0]
		// The reason is not wrapped: a rejected record is never a passing fault.
		return fmt.Errorf("%s %s rejected %s: %s. To set such records aside and go on, give a sink the input %s.errors",
			s.step.Role(), s.step.ID, describe(&first.Record), first.Reason.Error(), s.step.ID)
	}
	if err := s.meter.node.budget.spend(len(rejected)); err != nil {
		last := &rejected[len(rejected)-1]
		return fmt.Errorf("%s %s %w. The last was %s: %s. Correct the cause or raise the budget; the next run goes on from the last checkpoint",
			s.step.Role(), s.step.ID, err, describe(&last.Record), last.Reason.Error())
	}
	s.attempt.job.logRejects(s.step.ID, rejected)
	letters := make([]engine.Record, len(rejected))
	for i := range rejected {
		letters[i] = s.attempt.job.options.Letter(s.step.ID, s.passed(rejected[i].Record.Origin.Source), &rejected[i])
	}
	s.meter.node.errors.offer(letters)
	return s.errors.push(s.attempt.ctx, letters)
}

// describe names a record without showing its value.
func describe(r *engine.Record) string {
	text := "a record"
	if r.Op != engine.OpAppend {
		text = "the " + r.Op.String()
	}
	if table := r.Table.String(); table != "" {
		text += " of " + table
	}
	if !r.Key.Missing() {
		text += " with key " + abbreviate(r.Key)
	}
	return fmt.Sprintf("%s (%s)", text, r.Origin)
}

func abbreviate(key value.Value) string {
	const longest = 200
	text, err := jsonvalue.Append(nil, key)
	if err != nil {
		text = fmt.Appendf(nil, "%q", key.Payload())
	}
	if len(text) > longest {
		return strings.ToValidUTF8(string(text[:longest]), "") + "..."
	}
	return string(text)
}

// soleChannel returns the channel that gets all of the outlet's records, if nothing else gets any.
func (o *outlet) soleChannel() *channel {
	if len(o.chained) > 0 || len(o.exchanges) != 1 || len(o.exchanges[0].channels) != 1 {
		return nil
	}
	return o.exchanges[0].channels[0]
}

func (o *outlet) push(ctx context.Context, records []engine.Record) error {
	if len(records) == 0 {
		return nil
	}
	for _, ex := range o.exchanges {
		if err := ex.push(ctx, records); err != nil {
			return err
		}
	}
	for _, next := range o.chained {
		if err := next.push(records); err != nil {
			return err
		}
	}
	return nil
}

// signal sends m on every channel, and makes the matching call on every chained subtask.
func (o *outlet) signal(ctx context.Context, m message, call func(*subtask) error) error {
	for _, ex := range o.exchanges {
		if err := ex.broadcast(ctx, m); err != nil {
			return err
		}
	}
	for _, next := range o.chained {
		if err := call(next); err != nil {
			return err
		}
	}
	return nil
}
