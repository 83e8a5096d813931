package enginetest

import (
	"context"
	"errors"
	"slices"

	"streamctl/engine"
	"streamctl/engine/value"
)

// The suite's records all come from one split, which is partition 0 of a topic.
const (
	sinkSource = "source"
	sinkSplit  = "split"
	sinkTopic  = "items"
)

// makeRepeatable tells a sink what the engine does if it alone reads a log.
func makeRepeatable(task *engine.Task) {
	task.Repeatable, task.Leads = true, true
	task.Generation = func(context.Context, string, string) (string, error) { return "first", nil }
	task.Partition = func(string, string) (string, int, bool) { return sinkTopic, 0, true }
}

// rewind does what "checkpoint set" does: the changes from the one with index next on get the positions from 1 on.
func (s *sinkRun) rewind(next int) {
	s.drain()
	must(s.t, "closing", s.writer.Close())
	if keeper := s.traits.Positions; keeper != nil {
		moved := engine.MovedSplit{Source: sinkSource, Split: sinkSplit, Next: 1, Direction: engine.Rewinds}
		change := engine.Realignment{Drained: true, Repeats: true, Moved: []engine.MovedSplit{moved}}
		realigned, err := keeper.Realign(s.t.Context(), s.task, s.stored.State, change)
		must(s.t, "realigning", err)
		s.stored.State = realigned.State
	}
	s.shift = -next

	s.open()
}

// replay does what the command of that name does, with changes whose positions are off by shift.
func (s *sinkRun) replay(from, to, shift int) {
	s.drain()
	s.reopen()
	s.late, s.shift = true, shift
	s.write(from, to)
	s.late, s.shift = false, 0
	s.drain()
	s.reopen()
}

// checkAbilities comes after a whole run, since the sink may create its target only then.
func (s *sinkRun) checkAbilities() {
	if s.traits.Checker != nil {
		must(s.t, "checking", s.traits.Checker.Check(s.t.Context(), s.task))
	}
	if s.task.Repeatable {
		positions, err := s.traits.Positions.Positions(s.t.Context(), s.task, sinkSource, []string{sinkSplit, "unknown"})
		must(s.t, "asking for positions", err)
		if next := positions[sinkSplit]; next == 0 || next > sinkChanges+1 {
			s.t.Errorf("the sink has got the positions up to %d, and would go on from %d", sinkChanges, next)
		}
	}
	if s.traits.ReadBack != nil && s.replaces {
		target, err := s.traits.ReadBack.Open(s.t.Context(), s.task)
		if errors.As(err, new(engine.Unfit)) {
			return
		}
		must(s.t, "opening the target", err)
		defer target.Close()
		s.checkTarget(target)
	}
}

func (s *sinkRun) checkTarget(target *engine.Target) {
	ctx := s.t.Context()
	if mends := target.Mender != nil; mends != (s.traits.ReadBack.Cure == "") {
		s.t.Errorf("ReadBack.Cure is %q, but must be empty if and only if the target has a Mender", s.traits.ReadBack.Cure)
	}
	if target.Renew != nil {
		target.Renew(s.t.TempDir())
	}
	var rows []engine.Record
	for _, seq := range s.lastRows() {
		rows = append(rows, s.change(int(seq-1)))
	}
	places, err := target.Places(ctx, []engine.NameParts{{Table: rows[0].Table, Topic: sinkTopic}})
	must(s.t, "listing places", err)
	var held []engine.Held
	for _, place := range places {
		must(s.t, "scanning", target.Scan(ctx, place.Name, func(batch []engine.Held) error {
			held = append(held, batch...)
			return nil
		}))
	}
	if len(held) != len(rows) {
		s.t.Fatalf("Scan finds %d rows, want %d", len(held), len(rows))
	}
	for i := range rows {
		found := s.compare(target, rows[i])
		stamps, err := target.Stamps(ctx, []engine.Address{found.Address})
		must(s.t, "asking for stamps", err)
		if !found.Same || found.Stamp == "" || !slices.Contains(held, found.Held) || stamps[0] != found.Stamp {
			s.t.Errorf("for a row that the target has, Compare gives %+v, Stamps %q and Scan %+v", found, stamps, held)
		}
	}

	changed := rows[0]
	changed.Value = row(changed.Key.Get("id").Int(), -1)
	wrong := s.compare(target, changed)
	if wrong.Same {
		s.t.Error("Compare finds no difference in a row that differs")
	}
	if target.Mender != nil {
		fix := &engine.Fix{Held: wrong.Held, Record: &changed, Ceiling: 1 << 32}
		must(s.t, "repairing", errors.Join(target.Mender.Repair(ctx, []*engine.Fix{fix}, func() error { return nil }), fix.Failure))
		if !s.compare(target, changed).Same {
			s.t.Error("the row still differs after Repair")
		}
	}
}

func (s *sinkRun) compare(target *engine.Target, r engine.Record) engine.Comparison {
	found, err := target.Compare(s.t.Context(), []engine.Record{r})
	must(s.t, "comparing", err)
	return found[0]
}

func row(id, seq int64) value.Value {
	var b value.Builder
	b.BeginObject("")
	b.AddInt64("id", id)
	b.AddInt64("seq", seq)
	return b.Finish()
}
