package dataflow

import (
	"slices"
	"sync"

	"streamctl/engine"
)

// fence carries a truncate or ddl record from the subtask that emitted it to
// everything downstream.
//
// It follows the earlier records on every channel that descends from that
// subtask, and a worker passes it on once it has come in on all of them. The
// emitting subtask sends nothing until every worker has done so, which keeps
// later records behind it. No channel is held meanwhile, so fences cannot wait
// on each other; and none of these channels can be held for a barrier that the
// emitting subtask has yet to send.
type fence struct {
	// channels is, per worker, the number of channels that the fence comes in on.
	channels map[*worker]int
	passed   chan struct{}
	// shared says that every slot of this stage of a cluster's job has a copy of the fence.
	shared bool
	// rejected holds a fenceReject for each record that a step has rejected, which all its subtasks would do.
	rejected sync.Map
}

type fenceReject struct {
	step  *Step
	table engine.Table
}

type fenceArrival struct {
	channels int
	records  []engine.Record
}

func (s *subtask) raiseFence(r engine.Record) error {
	f := &fence{channels: map[*worker]int{}, shared: s.step.Relay && s.attempt.job.options.Share.Slots > 1}
	f.countChannels(s)
	f.passed = make(chan struct{}, len(f.channels))
	if err := s.sendFence(f, []engine.Record{r}); err != nil {
		return err
	}
	for range f.channels {
		select {
		case <-f.passed:
		case <-s.attempt.ctx.Done():
			return s.attempt.ctx.Err()
		}
	}
	return nil
}

func (f *fence) countChannels(from *subtask) {
	for _, next := range from.records.chained {
		f.countChannels(next)
	}
	for _, ex := range from.records.exchanges {
		for _, c := range ex.channels {
			if f.channels[c.to]++; f.channels[c.to] == 1 {
				f.countChannels(c.to.head)
			}
		}
	}
}

func (s *subtask) sendFence(f *fence, records []engine.Record) error {
	return s.records.signal(s.attempt.ctx, message{fence: f, fenced: records}, func(next *subtask) error { return next.passFence(f, records) })
}

// fenceArrived merges the copies that parallel subtasks and branches send.
func (w *worker) fenceArrived(f *fence, records []engine.Record) error {
	arrival := w.fences[f]
	if arrival == nil {
		arrival = new(fenceArrival)
		w.fences[f] = arrival
	}
	for _, r := range records {
		same := func(seen engine.Record) bool {
			return seen.Op == r.Op && seen.Table == r.Table
		}
		if !slices.ContainsFunc(arrival.records, same) {
			arrival.records = append(arrival.records, r)
		}
	}
	if arrival.channels++; arrival.channels < f.channels[w] {
		return nil
	}
	delete(w.fences, f)
	if err := w.head.passFence(f, arrival.records); err != nil {
		return err
	}
	f.passed <- struct{}{}
	return nil
}

// passFence lets the node see the fence's records, which it may change or drop.
// The fence goes on even with none left, because workers downstream count on it.
func (s *subtask) passFence(f *fence, records []engine.Record) error {
	if err := s.flush(); err != nil {
		return err
	}
	s.meter.beginWork(len(records))
	for i := range records {
		if err := s.processFence(f, records[i:i+1]); err != nil {
			return s.step.blame(err)
		}
	}
	s.out.Rejected = slices.DeleteFunc(s.out.Rejected, func(reject engine.Reject) bool {
		if !reject.Record.Op.IsFence() {
			return false
		}
		_, repeated := f.rejected.LoadOrStore(fenceReject{s.step, reject.Record.Table}, true)
		return repeated || s.echoes(f)
	})
	var onward []engine.Record
	s.out.Records = slices.DeleteFunc(s.out.Records, func(r engine.Record) bool {
		if r.Op.IsFence() {
			onward = append(onward, r)
		}
		return r.Op.IsFence()
	})
	if err := s.deliver(); err != nil {
		return err
	}
	s.observe(onward, 0)
	defer s.meter.enter(waiting)
	return s.sendFence(f, onward)
}

// echoes reports whether what must happen once for a fence happens in another slot: the first.
func (s *subtask) echoes(f *fence) bool { return f.shared && s.attempt.job.options.Share.Slot > 0 }

func (s *subtask) processFence(f *fence, sole []engine.Record) error {
	if sink, isSink := s.node.(*sinkNode); isSink && f.shared {
		if relay, isRelay := sink.writer.(SharedFenceWriter); isRelay {
			return relay.WriteShared(s.ctx, &sole[0])
		}
		if s.echoes(f) {
			return nil
		}
	}
	return s.consumer.process(sole, &s.out)
}
