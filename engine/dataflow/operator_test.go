package dataflow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

func TestOperatorKnowsEachBatchsInput(t *testing.T) {
	for apart, truncates := range map[bool]string{true: "truncate by direct, truncate by other", false: "truncate"} {
		var mu sync.Mutex
		var seen []string
		label := funcOperator{traits: engine.OperatorTraits{Single: true, InputsApart: apart}, each: func(r engine.Record, _ engine.State, out *engine.Output) error {
			mu.Lock()
			defer mu.Unlock()
			text := r.Op.String()
			if apart || !r.Op.IsFence() {
				text += " by " + []string{"direct", "other"}[out.Input]
			}
			seen = append(seen, text)
			out.Emit(&r)
			return nil
		}}
		in, out := newTape("a"), newLedger()
		in.add("a", engine.OpInsert, "k", 1)
		in.add("a", engine.OpTruncate, "", 1)
		deletes := funcOperator{traits: engine.OperatorTraits{Keyed: true}, each: func(r engine.Record, _ engine.State, out *engine.Output) error {
			if emitted := out.Emit(&r); !r.Op.IsFence() {
				emitted.Op = engine.OpDelete
			}
			return nil
		}}
		nodes := []Node{source("direct", in), operator("other", deletes, "direct"), operator("label", label, "direct", "other"), sink("out", out, "label")}
		testkit.Must(t, NewJob(NewPlan(nodes, 3), eagerOptions(vfs.NewMemory())).Run(t.Context()))
		slices.Sort(seen)
		if got, want := strings.Join(seen, ", "), "delete by other, insert by direct, "+truncates; got != want || len(out.lines()) != 3 {
			t.Errorf("got %s and the rows %q, want %s and three rows", got, out.lines(), want)
		}
	}
}

func TestYieldBoundsWhatAnOperatorHolds(t *testing.T) {
	const records = 100_000
	held, arrived := 0, atomic.Int64{}
	fan := funcOperator{each: func(r engine.Record, _ engine.State, out *engine.Output) error {
		if r.Op.IsFence() {
			out.Emit(&r)
		}
		for i := range int64(records) {
			out.Emit(&engine.Record{Key: value.Int64(i)})
			held = max(held, len(out.Records))
			if err := out.Yield(); err != nil {
				return fmt.Errorf("wrapped: %w", err)
			}
		}
		return nil
	}}
	run := func(limit int64) error {
		count := funcOperator{each: func(r engine.Record, _ engine.State, _ *engine.Output) error {
			if r.Op.IsFence() && arrived.Load() != 2*records || arrived.Add(1) > limit {
				return errors.New("enough")
			}
			return nil
		}}
		in := newTape("a")
		in.add("a", event, "k", 1)
		in.add("a", engine.OpTruncate, "", 1)
		nodes := []Node{source("in", in), operator("fan", fan, "in"), operator("count", count, "fan"), sink("out", newLedger(), "count")}
		return NewJob(NewPlan(nodes, 1), eagerOptions(vfs.NewMemory())).Run(t.Context())
	}
	if testkit.Must(t, run(1<<30)); held > records/20 || arrived.Load() != 2*records+1 {
		t.Errorf("%d records arrived, and %d were held at once", arrived.Load(), held)
	}
	arrived.Store(0)
	if err := run(10); err == nil || err.Error() != "operator count: enough" {
		t.Errorf("got %v, which should blame only the node that failed", err)
	}
}

// spawner panics on a goroutine of its own.
type spawner struct{ funcOperator }

func (s spawner) Open(_ context.Context, _ engine.Task, _ engine.State) (_ engine.Processor, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer engine.Contain(&err)
		panic("boom")
	}()
	<-done
	return s, err
}

func TestPanicEndsTheJobWithTheNodesName(t *testing.T) {
	// The step counts the calls of a node's hook: Open, then Poll, or Write, Prepare and Commit.
	at := func(step int64) hook {
		var calls atomic.Int64
		return func() error {
			if calls.Add(1) == step {
				panic("boom")
			}
			return nil
		}
	}
	run := func(want string, reading hook, o engine.Operator, writing hook) {
		in, out := listOf("insert 1 {}"), newLedger()
		in.hook, out.hook = reading, writing
		nodes := []Node{source("in", in), operator("first", passThrough, "in"), operator("second", o, "first"), sink("out", out, "second")}
		err := NewJob(NewPlan(nodes, 1), eagerOptions(vfs.NewMemory())).Run(t.Context())
		if err == nil || !strings.HasPrefix(err.Error(), want+": it has panicked, which is a bug: boom") || !strings.Contains(err.Error(), "operator_test.go") {
			t.Errorf("got %v, want a panic of %s with its stack", err, want)
		}
	}
	for step := range int64(4) {
		if run("sink out", nil, passThrough, at(step+1)); step < 2 {
			run("source in", at(step+1), passThrough, nil)
		}
	}
	run("operator second", nil, funcOperator{each: func(engine.Record, engine.State, *engine.Output) error { panic("boom") }}, nil)
	run("operator second", nil, spawner{passThrough}, nil)
}

func TestOperatorThatTakesEventsGetsNoTentativeDelete(t *testing.T) {
	in, out := listOf("append 1 {}\ndelete 2"), newLedger()
	in.splits["only"][1].Marks |= engine.Tentative
	events := funcOperator{traits: engine.OperatorTraits{Takes: engine.Events}, each: func(_ engine.Record, _ engine.State, out *engine.Output) error {
		out.Emit(&engine.Record{Value: value.String("seen")})
		return nil
	}}
	nodes := []Node{source("in", in), operator("events", events, "in"), sink("out", out, "events")}
	testkit.Must(t, NewJob(NewPlan(nodes, 1), eagerOptions(vfs.NewMemory())).Run(t.Context()))
	if got := texts(out); got != "seen" {
		t.Errorf("got %s", got)
	}
}
