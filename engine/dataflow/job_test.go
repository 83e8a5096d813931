package dataflow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/value"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
	"streamctl/operators/cdcmerge"
	"streamctl/operators/keyby"
)

func run(t *testing.T, options Options, parallelism int, nodes ...Node) error {
	return NewJob(NewPlan(nodes, parallelism), options).Run(t.Context())
}

var wantError = testkit.WantError

func wantLines(t *testing.T, target *ledgerSink, want ...string) {
	t.Helper()
	if got := target.lines(); !slices.Equal(got, want) {
		t.Errorf("the target holds %q, want %q", got, want)
	}
}

// background runs a job on a fake clock, with a checkpoint every second. wait returns its outcome.
func background(t *testing.T, options Options, parallelism int, nodes ...Node) (job *Job, wait func() error) {
	options.Interval = time.Second
	job = NewJob(NewPlan(nodes, parallelism), options)
	done := make(chan error, 1)
	go func() { done <- job.Run(t.Context()) }()
	synctest.Wait()
	return job, func() error { return <-done }
}

func TestPlan(t *testing.T) {
	shuffle := funcOperator{traits: engine.OperatorTraits{Shuffles: true}}
	lone := funcOperator{traits: engine.OperatorTraits{Stateful: true}}
	plan := NewPlan([]Node{
		sink("late", nil, "lone"), source("one", listOf("")), source("many", &listSource{traits: engine.SourceTraits{Parallel: true}}),
		operator("key", shuffle, "one"), operator("after", passThrough, "key"), operator("keyed", counting, "many"),
		operator("both", passThrough, "one", "keyed"), operator("lone", lone, "after"), operator("rejects", passThrough, "key.errors"),
	}, 4)
	var got []string
	for _, step := range plan.Steps {
		line := fmt.Sprint(step.ID, " ", step.Subtasks)
		for _, edge := range step.Edges {
			line += " " + [...]string{Chained: "chained", Forward: "forward", ByKey: "by-key"}[edge.Route]
		}
		got = append(got, line)
	}
	want := []string{"one 1", "key 1 chained", "after 4 by-key", "lone 1 forward", "late 1 chained", "many 4", "keyed 4 by-key", "both 4 forward forward", "rejects 1 chained"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFenceReachesASinkOnce(t *testing.T) {
	target := newLedger()
	testkit.Must(t, run(t, eagerOptions(vfs.NewMemory()), 4,
		source("in", listOf("insert 1 0\ntruncate\ninsert 1 0")),
		operator("left", counting, "in"), operator("right", counting, "in"), sink("out", target, "left", "right")))
	wantLines(t, target, "insert 1 1", "insert 1 1", "truncate", "insert 1 1", "insert 1 1")
}

func TestRejectedFenceIsOneDeadLetter(t *testing.T) {
	refusing := funcOperator{traits: engine.OperatorTraits{Keyed: true}, each: func(r engine.Record, _ engine.State, out *engine.Output) error {
		out.Reject(&r, errors.New("no"))
		return nil
	}}
	target := newLedger()
	testkit.Must(t, run(t, eagerOptions(vfs.NewMemory()), 4, source("in", listOf("truncate")), operator("op", refusing, "in"), sink("out", target, "op.errors")))
	if lines := target.lines(); len(lines) != 1 {
		t.Errorf("got %q", lines)
	}
}

// previousValue puts the value of its split's previous record into each record's Before.
type previousValue struct {
	funcOperator
	restored, seen map[string][]byte
}

func (p previousValue) Open(context.Context, engine.Task, engine.State) (engine.Processor, error) {
	p.restored, p.seen = map[string][]byte{}, map[string][]byte{}
	p.each = func(r engine.Record, _ engine.State, out *engine.Output) error {
		split := r.Origin.Split
		out.Emit(&r).Before = value.String(string(p.restored[split]))
		p.seen[split] = []byte(r.Value.Text())
		p.restored[split] = p.seen[split]
		return nil
	}
	return p, nil
}

func (p previousValue) Restore(splits []engine.Split) error {
	maps.Copy(p.restored, splitMap(splits))
	return nil
}

func (p previousValue) Snapshot() (splits []engine.Split, _ error) {
	for id, position := range p.seen {
		splits = append(splits, engine.Split{ID: id, Position: position})
	}
	return splits, nil
}

func TestSplitStateFollowsItsSplit(t *testing.T) {
	in, target := &listSource{splits: map[string][]engine.Record{}, traits: engine.SourceTraits{Parallel: true}}, newLedger()
	options := eagerOptions(vfs.NewMemory())
	for n, split := range []string{"b", "a", "b", "a"} {
		in.splits[split] = append(in.splits[split], engine.Record{Value: value.String(fmt.Sprint(split, n)), Origin: engine.Origin{Split: split}})
		testkit.Must(t, run(t, options, 1+n, source("in", in), operator("op", previousValue{}, "in"), sink("out", target, "op")))
	}
	wantLines(t, target, `append - "b0" ""`, `append - "a1" ""`, `append - "b2" "b0"`, `append - "a3" "a1"`)
}

func TestRejectThatNobodyReadsStopsTheJob(t *testing.T) {
	in, target := listOf("insert 1 {}\npatch 2 []\ninsert 3 {}"), newLedger()
	in.splits["only"][1].Origin = engine.Origin{Split: "only", Position: 7}
	target.traits.Refuses = []engine.Op{engine.OpPatch}
	options, nodes := eagerOptions(vfs.NewMemory()), []Node{source("in", in), sink("out", target, "in")}
	wantError(t, run(t, options, 1, nodes...), "sink out rejected the patch of t with key 2 (source in, only, position 7)", "materialize", "out.errors")

	// Adding the reader of the errors, as the message asks, leaves no gap.
	rejected := newLedger()
	testkit.Must(t, run(t, options, 1, append(nodes, sink("rejected", rejected, "out.errors"))...))
	wantLines(t, target, "insert 1 {}", "insert 3 {}")
	if lines := rejected.lines(); len(lines) != 1 || !strings.Contains(lines[0], `"node":"out"`) {
		t.Errorf("got %q", lines)
	}
}

func TestASinkSkipsAnAdvisoryRecordThatItCannotApply(t *testing.T) {
	in, target := listOf("insert 1 {}\nddl - {}\ninsert 3 {}"), newLedger()
	in.splits["only"][1].Marks = engine.Advisory
	target.traits.Refuses = []engine.Op{engine.OpDDL}
	testkit.Must(t, run(t, eagerOptions(vfs.NewMemory()), 1, source("in", in), sink("out", target, "in")))
	wantLines(t, target, "insert 1 {}", "insert 3 {}")
}

// lastWord emits one record when its input has ended.
type lastWord struct {
	funcOperator
	said *bool
}

func (w lastWord) Open(context.Context, engine.Task, engine.State) (engine.Processor, error) {
	w.each = func(r engine.Record, _ engine.State, out *engine.Output) error {
		out.Emit(&r)
		return nil
	}
	return w, nil
}

func (w lastWord) End(out *engine.Output) error {
	if !*w.said {
		*w.said = true
		out.Emit(&engine.Record{Value: value.String("end")})
	}
	return nil
}

func TestAnOperatorHearsOfTheEndOfItsInput(t *testing.T) {
	in, target := listOf("insert 1 {}\ninsert 2 {}"), newLedger()
	testkit.Must(t, run(t, eagerOptions(vfs.NewMemory()), 1, source("in", in), operator("op", lastWord{said: new(bool)}, "in"), sink("out", target, "op")))
	wantLines(t, target, "insert 1 {}", "insert 2 {}", `append - "end"`)
}

func TestPassingFaults(t *testing.T) {
	// failingAt fails once, at its nth call.
	failingAt := func(n int32) hook {
		var calls atomic.Int32
		return func() error {
			if calls.Add(1) == n {
				return engine.Passing(errors.New("connection lost"))
			}
			return nil
		}
	}
	for name, c := range map[string]struct {
		call      int32
		ephemeral bool
		want      []string
	}{
		"restart a running job":           {call: 3},
		"stop a job that has never begun": {call: 1, want: []string{"sink out: connection lost"}},
		"stop a job that cannot replay":   {call: 3, ephemeral: true, want: []string{"connection lost", "cannot be read again"}},
	} {
		t.Run(name, func(t *testing.T) {
			in, target := listOf("insert 1\ninsert 2\ninsert 3"), newLedger()
			in.traits.Ephemeral, target.hook = c.ephemeral, failingAt(c.call)
			err := run(t, eagerOptions(vfs.NewMemory()), 1, source("in", in), sink("out", target, "in"))
			if c.want != nil {
				wantError(t, err, c.want[0], c.want[1:]...)
				return
			}
			testkit.Must(t, err)
			wantLines(t, target, "insert 1", "insert 2", "insert 3")
		})
	}
}

func TestDrainCommitsEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, target := listOf("insert 1\ninsert 2"), newLedger()
		in.endless = true
		job, wait := background(t, eagerOptions(vfs.NewMemory()), 1, source("in", in), sink("out", target, "in"))
		wantLines(t, target) // Nothing shows before its checkpoint is stored.
		job.Drain()
		testkit.Must(t, wait())
		wantLines(t, target, "insert 1", "insert 2")
		if status := job.Status(); status.Read != 2 || status.Written != 2 || in.durable["only"] != "2" {
			t.Errorf("the status is %+v, and the source was told of %v", status, in.durable)
		}
	})
}

func TestNewSplitsAreFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, target := listOf("insert 1"), newLedger()
		in.endless, in.traits, in.hidden = true, engine.SourceTraits{Parallel: true, Rediscover: time.Minute}, map[string]bool{"only": true}
		job, wait := background(t, eagerOptions(vfs.NewMemory()), 2, source("in", in), sink("out", target, "in"))
		in.mu.Lock()
		in.hidden = nil
		in.mu.Unlock()
		time.Sleep(3 * time.Minute)
		wantLines(t, target, "insert 1")
		job.Drain()
		testkit.Must(t, wait())
	})
}

func TestMaxWaitFlushesBetweenCheckpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := listOf("insert 1 1\nupdate 1 2")
		in.endless = true
		merge := configtest.Node(t, cdcmerge.Operator, `max_wait: 50ms`)
		job, wait := background(t, eagerOptions(vfs.NewMemory()), 2, source("in", in), operator("merge", merge, "in"), sink("out", newLedger(), "merge"))
		time.Sleep(49 * time.Millisecond)
		early := job.Status().Written
		time.Sleep(2 * time.Millisecond)
		if late := job.Status().Written; early != 0 || late != 1 {
			t.Errorf("the sink had %d records before max_wait and %d after, want 0 and 1", early, late)
		}
		job.Drain()
		testkit.Must(t, wait())
	})
}

// Row 2 takes the name that row 1 gives up. Merged, its update would come before the delete of that name.
func TestNothingIsMergedBeforeANewKey(t *testing.T) {
	in := listOf(`insert 1 {"n":"x"}
		insert 2 {"n":"z"}
		ddl
		update 2 {"n":"z"}
		update 1 {"n":"y"}
		update 2 {"n":"x"}`)
	in.batchSize = 10
	merge, byName := configtest.Node(t, cdcmerge.Operator, `materialize: true`), configtest.Node(t, keyby.Operator, `fields: n`)
	target := newLedger()
	testkit.Must(t, run(t, eagerOptions(vfs.NewMemory()), 1, source("in", in), operator("merge", merge, "in"), operator("key", byName, "merge"), sink("out", target, "key")))
	if lines := target.lines(); lines[len(lines)-1] != `update {"n":"x"} {"n":"x"} {"n":"z"}` {
		t.Errorf("got %q", lines)
	}
}

func TestStuckSinkSlowsTheSourceAndIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records, size = 2000, 100 << 10
		in, target := listOf(""), newLedger()
		row := value.String(strings.Repeat("x", size))
		for i := range int64(records) {
			in.splits["only"] = append(in.splits["only"], engine.Record{Op: engine.OpInsert, Key: value.Int64(i), Value: row})
		}
		unstick, opened := make(chan struct{}), false
		target.hook = func() error {
			if opened {
				<-unstick
				return errCrash
			}
			opened = true
			return nil
		}
		var log strings.Builder
		options := eagerOptions(vfs.NewMemory())
		options.Log, options.Timeout = slog.New(slog.NewTextHandler(&log, nil)), time.Minute
		spread := funcOperator{traits: engine.OperatorTraits{Keyed: true}, each: passThrough.each}
		job, wait := background(t, options, 2, source("in", in), operator("spread", spread, "in"), sink("out", target, "spread"))
		time.Sleep(90 * time.Second)
		if read := job.Status().Read; read*size > 4*inboxBytes {
			t.Errorf("the source is %d records ahead", read)
		}
		close(unstick)
		wantError(t, wait(), "sink out: crash")
		if text := log.String(); strings.Count(text, "overdue") != 1 || !strings.Contains(text, "out]") {
			t.Errorf("the log is %s", text)
		}
	})
}
