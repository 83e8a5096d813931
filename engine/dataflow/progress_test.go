package dataflow

import (
	"context"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/testkit"
)

// slowAt passes records on, and takes ten seconds over those of one second.
func slowAt(second int64, traits engine.OperatorTraits) funcOperator {
	return funcOperator{traits: traits, each: func(r engine.Record, _ engine.State, out *engine.Output) error {
		if out.Emit(&r); r.Value.Int() == second {
			time.Sleep(10 * time.Second)
		}
		return nil
	}}
}

// startWith is start for a job that has other operators between the tape and its last one, "count".
func (j *windowJob) startWith(parallelism int, operators ...Node) (stop func()) {
	return j.startPlan(NewPlan(append(operators,
		source("in", j.tape), sink("results", j.results, "count"), sink("late", j.late, "count.errors"),
	), parallelism))
}

func TestWatermarkOfAnIdleSourceWaitsForItsSlowestPath(t *testing.T) {
	only := func(second int64) funcOperator {
		return funcOperator{each: func(r engine.Record, _ engine.State, out *engine.Output) error {
			if r.Value.Int() == second {
				out.Emit(&r)
			}
			return nil
		}}
	}
	keyed := engine.OperatorTraits{Keyed: true}
	for name, operators := range map[string][]Node{
		"subtasks": {operator("slow", slowAt(5, keyed), "timed"), operator("count", windows{}, "slow")},
		"a branch and a short cut": {
			operator("early", only(5), "timed"), operator("slow", slowAt(5, keyed), "early"), operator("quick", only(60), "timed"),
			operator("union", funcOperator{traits: engine.OperatorTraits{Single: true}, each: passThrough.each}, "slow", "quick"),
			operator("count", windows{}, "union"),
		},
		"branches": {
			operator("early", only(5), "timed"), operator("slow", slowAt(5, keyed), "early"), operator("quick", only(60), "timed"),
			operator("count", windows{}, "slow", "quick"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// The second reader has no split, and must hold up neither path.
				in := newTape("a")
				in.follows, in.reports, in.batchSize, in.traits.Parallel = true, true, 2, true
				j := newWindowJob(t, in)
				defer j.startWith(2, append(operators, operator("timed", timing(0), "in"))...)()
				j.settles("", 0)
				in.add("a", event, "k", 5, 60)
				j.settles("k 0 1", 0)
			})
		})
	}
}

func TestIdleSourceDoesNotHoldUpAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy, quiet := newTape("a"), newTape("a")
		busy.follows, quiet.follows, quiet.reports = true, true, true
		busy.add("a", event, "k", 5, 60)
		j := newWindowJob(t, busy)
		defer j.startWith(2,
			operator("timed", timing(0), "in"), source("quiet", quiet), operator("timed2", timing(0), "quiet"),
			operator("spread", slowAt(0, engine.OperatorTraits{Keyed: true}), "timed2"), operator("count", windows{}, "timed", "spread"),
		)()
		j.settles("k 0 1", 0)
	})
}

func TestCaughtUpCountsFromThePollAndNotFromTheEndOfAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newTape("a", "b")
		in.follows, in.reports = true, true
		in.add("a", event, "k", 1)
		in.add("b", event, "k", 60)
		j := newWindowJob(t, in)
		time.AfterFunc(time.Second, func() { in.add("a", event, "k", 5) })
		defer j.startWith(1,
			operator("timed", timing(0), "in"), operator("stall", slowAt(60, engine.OperatorTraits{}), "timed"), operator("count", windows{}, "stall"),
		)()
		j.settles("k 0 2", 0)
	})
}

func TestReaderThatIsAheadStillConfirmsItsIdleSplits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pacer{slowest: []time.Time{{}, time.Unix(1, 0)}}
		splits := map[string]*splitTime{
			"ahead": {backlog: engine.Behind, lead: lead{earlier: time.Unix(2, 0)}},
			"quiet": {backlog: engine.CaughtUp, reported: time.Now()},
			"done":  {backlog: engine.Finished},
		}
		_, atFirst := p.ahead(0, splits)
		time.Sleep(4 * engine.ReportEvery)
		if ids, later := p.ahead(0, splits); !atFirst || later || !slices.Equal(ids, []string{"ahead"}) {
			t.Errorf("the reader waits: %t at first and %t later, for %q", atFirst, later, ids)
		}
	})
}

// gathering is windows that counts records only when it is flushed.
type gathering struct {
	windows
	held []engine.Record
}

func (gathering) Open(_ context.Context, task engine.Task, state engine.State) (engine.Processor, error) {
	return &gathering{windows: windows{task, state}}, nil
}

func (g *gathering) Process(batch []engine.Record, _ *engine.Output) error {
	g.held = append(g.held, batch...)
	return nil
}

func (g *gathering) Flush(out *engine.Output) error {
	held := g.held
	g.held = nil
	return g.windows.Process(held, out)
}

func TestFlushPrecedesTheWatermarkInAnOperatorWithTimers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newTape("a")
		in.follows, in.batchSize = true, 2
		in.add("a", event, "k", 5, 60)
		j := newWindowJob(t, in)
		defer j.startWith(1, operator("timed", timing(0), "in"), operator("count", gathering{}, "timed"))()
		j.settles("k 0 1", 0)
	})
}

// expiring keeps each record for a second longer than its timer, and emits whether the timer has found it.
type expiring struct{ windows }

func (expiring) Open(_ context.Context, task engine.Task, state engine.State) (engine.Processor, error) {
	return expiring{windows{task, state}}, nil
}

func (p expiring) Process(batch []engine.Record, _ *engine.Output) error {
	for _, r := range batch {
		if err := p.state.Named("rows").PutUntil(r.Key, nil, r.Key, engine.EventTime, r.Time.Add(2*time.Second)); err != nil {
			return err
		}
		if err := p.state.SetTimer(engine.Timer{At: r.Time.Add(time.Second), Key: r.Key}); err != nil {
			return err
		}
	}
	return nil
}

func (p expiring) OnTimer(timer engine.Timer, out *engine.Output) error {
	row, err := p.state.Named("rows").Get(timer.Key, nil)
	out.Emit(&engine.Record{Value: row})
	return err
}

// editCheckpoint stores the latest checkpoint again, as edit leaves it.
func (j *windowJob) editCheckpoint(edit func(nodes map[string]checkpoint.Node)) {
	lease, err := eagerOptions(j.disk).Store.Acquire(j.t.Context(), WholeTask)
	testkit.Must(j.t, err)
	m := *lease.Latest().Manifest
	edit(m.Nodes)
	m.ID++
	testkit.Must(j.t, lease.Commit(j.t.Context(), &m))
	testkit.Must(j.t, lease.Close())
}

func TestRestoredWatermarkExpiresNothingThatATimerStillReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newTape("a")
		in.follows = true
		in.add("a", event, "k", 5)
		j, operators := newWindowJob(t, in), []Node{operator("timed", timing(0), "in"), operator("count", expiring{}, "timed")}
		stop := j.startWith(1, operators...)
		j.settles("", 0)
		stop()
		// A checkpoint has the latest watermark of all subtasks.
		j.editCheckpoint(func(nodes map[string]checkpoint.Node) {
			count := nodes["count"]
			count.EventTime.Watermark = time.Unix(60, 0)
			nodes["count"] = count
		})
		defer j.startWith(1, operators...)()
		j.settles("k", 0)
	})
}

func TestReplayPassesAnOperatorWithTimingAndLeavesItsSplits(t *testing.T) {
	in := newTape("a", "b")
	in.add("a", event, "k", 1)
	in.add("b", engine.OpRead, "k", 2)
	j := newWindowJob(t, in)
	j.run(1)
	var before checkpoint.EventTime
	j.editCheckpoint(func(nodes map[string]checkpoint.Node) {
		before = nodes["timed"].EventTime
		delete(nodes, "in")
	})

	// The letters keep their origins, whose splits the replay's source does not have.
	letters := newTape("letters", "more")
	letters.add("letters", event, "k", 3, time.Now().Add(2*time.Hour).Unix())
	for i := range letters.splits["letters"] {
		letters.splits["letters"][i].Origin = engine.Origin{Source: "in", Split: "a"}
	}
	j.tape = letters
	plan, options := j.plan(1), eagerOptions(j.disk)
	plan.Step("in").Relay, options.Interlude = true, true
	testkit.Must(t, NewJob(plan, options).Run(t.Context()))
	j.want("", 1)
	j.editCheckpoint(func(nodes map[string]checkpoint.Node) {
		if after := nodes["timed"].EventTime; len(before.Splits) != 2 || !reflect.DeepEqual(after, before) {
			t.Errorf("the times of the splits went from %v to %v", before, after)
		}
	})
}

func TestSplitThatIsNoLongerReadDoesNotHoldTheWatermarkForItsSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newTape("left out", "a")
		in.follows, in.reports, in.finished = true, true, "left out"
		in.add("left out", engine.OpRead, "k", 1)
		in.add("a", event, "k", 60)
		j := newWindowJob(t, in)
		defer j.start(1)()
		j.settles("k 0 1", 0)
	})
}

// lastSecond is windows whose results are rows under one key, with the last second of their window as their time.
type lastSecond struct{ windows }

func (lastSecond) Open(_ context.Context, task engine.Task, state engine.State) (engine.Processor, error) {
	return lastSecond{windows{task, state}}, nil
}

func (lastSecond) OnTimer(timer engine.Timer, out *engine.Output) error {
	if timer.Key.Text() == "slow" {
		time.Sleep(time.Second)
	}
	out.Emit(&engine.Record{Key: value.String("all"), Time: timer.At.Add(-time.Second)})
	return nil
}

func TestEndClosesWindowsOfWindowsOnlyWhenEverySubtaskHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newTape("a")
		in.traits.Bounded, in.reports, in.follows = true, true, true
		for _, key := range []string{"slow", "a", "b", "c", "d"} {
			in.add("a", event, key, 5)
		}
		j := newWindowJob(t, in)
		defer j.startWith(4, operator("timed", timing(0), "in"), operator("first", lastSecond{}, "timed"), operator("count", windows{}, "first"))()
		j.settles("", 0)
		in.end()
		j.settles("all 0 5", 0)
	})
}
