package rebuild_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"streamctl/checkpoint"
	"streamctl/engine/dataflow"
	"streamctl/internal/testkit"
	"streamctl/pipelines/admin/admintest"
	"streamctl/pipelines/admin/rebuild"
)

const (
	mirror = `
sources: {in: {type: rows}}
sinks:
  out: {type: index, inputs: in}
`
	// bySKU has keyed state in front of the index and in it.
	bySKU = `
sources: {in: {type: rows}}
operators: {keyed: {type: key_by, inputs: in, fields: [sku]}}
sinks:
  out: {type: index, inputs: keyed}
`
	history = "  history: {type: log, inputs: in}\n"
	letters = "  letters: {type: log, inputs: out.errors}\n"

	twoRows  = "insert 1 {\"sku\":\"a\"}\ninsert 2 {\"sku\":\"b\"}"
	mirrored = `1 {"sku":"a"}, 2 {"sku":"b"}`
)

// filtered is mirror with a filter.
func filtered(where string) string {
	return "operators: {some: {type: filter, inputs: in, where: '" + where + "'}}" + strings.Replace(mirror, "inputs: in", "inputs: some", 1)
}

func newRebuild(t *testing.T, w *admintest.World, acceptGap ...string) *rebuild.Rebuild {
	options := w.Options()
	options.AcceptGap = acceptGap
	printer := admintest.New(t, mirror+history, "").Nodes()[2]
	printer.Type, printer.Inputs = "print", nil
	return &rebuild.Rebuild{
		Nodes: w.Nodes(), Parallelism: 2, Options: options, Store: w.Store(2), OwnStore: w.Store(1), Printer: printer,
		RunJob: func(job *dataflow.Job) error { return job.Run(t.Context()) },
	}
}

func run(t *testing.T, w *admintest.World, acceptGap ...string) error {
	return newRebuild(t, w, acceptGap...).Run(t.Context())
}

// interrupt runs a rebuild until it is about to write its nth row.
func interrupt(t *testing.T, w *admintest.World, nth int) {
	t.Helper()
	onNth(w, nth, "writing", func() error { return admintest.ErrFault })
	testkit.WantError(t, run(t, w), admintest.ErrFault.Error(), "resumes this rebuild")
	w.OnStep = nil
}

// onNth calls do ahead of the nth step of a kind, and returns how many there have been.
func onNth(w *admintest.World, nth int, kind string, do func() error) *int {
	var seen int
	w.OnStep = func(doing string) error {
		if doing == kind {
			if seen++; seen == nth {
				return do()
			}
		}
		return nil
	}
	return &seen
}

// unseen returns the indices that no reader sees, other than the first.
func unseen(w *admintest.World) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(w.Indices)), func(name string) bool { return name == "out" || name == w.Aliases["out"] })
}

func TestTheNewIndexHasWhatTheSourceHasAndTheJobGoesOn(t *testing.T) {
	w := admintest.New(t, strings.Replace(mirror, "type: rows", "type: rows, latest: true", 1), twoRows).MustRun()
	w.Seen("out").Rows["9"] = "left over"
	onNth(w, 1, "writing", func() error {
		w.WantRows("out", "9 left over")
		w.Change("delete 2\ninsert 3 {}")
		return nil
	})
	testkit.Must(t, run(t, w))
	w.WantRows("out", `1 {"sku":"a"}, 3 {}`)

	w.Trimmed = 4 // The job's own position is of no use any more.
	w.Change("insert 4 {}")
	w.MustRun().WantRows("out", `1 {"sku":"a"}, 3 {}, 4 {}`)

	first := w.Aliases["out"]
	if testkit.Must(t, run(t, w)); w.Aliases["out"] == first {
		t.Error("a second rebuild has made no new index")
	}
}

func TestARebuildIsTheWayOut(t *testing.T) {
	for name, c := range map[string]struct {
		mishap        func(*admintest.World)
		refusal, want string
	}{
		"of lost history": {func(w *admintest.World) { w.Change("delete 2"); w.Trimmed = 3 }, "history is lost", `1 {"sku":"a"}`},
		"of a lost index": {func(w *admintest.World) { clear(w.Indices) }, "not the one", mirrored},
		"of an edit":      {func(w *admintest.World) { w.Edit(filtered(`value.sku == "b"`)) }, "an edit of the pipeline", `2 {"sku":"b"}`},
	} {
		t.Run(name, func(t *testing.T) {
			w := admintest.New(t, mirror, twoRows).MustRun()
			c.mishap(w)
			testkit.WantError(t, w.Run(), c.refusal)
			testkit.Must(t, run(t, w))
			w.MustRun().WantRows("out", c.want)
		})
	}
}

func TestTheJobGetsTheStateThatFitsTheNewIndex(t *testing.T) {
	for name, pipeline := range map[string]string{"from the rebuild's position": bySKU, "from its own": bySKU + history} {
		t.Run(name, func(t *testing.T) {
			w := admintest.New(t, pipeline, twoRows).MustRun()
			w.Change("update 1 {\"sku\":\"c\"}\ninsert 3 {\"sku\":\"b\",\"n\":3}")
			testkit.Must(t, run(t, w))
			w.Change("update 1 {\"sku\":\"d\"}\ndelete 3")
			w.MustRun().WantRows("out", `{"sku":"b"} {"sku":"b"}, {"sku":"d"} {"sku":"d"}`)
		})
	}
}

func TestAnotherSinkMissesNothing(t *testing.T) {
	for name, mishap := range map[string]func(*admintest.World){"beside the old index": func(*admintest.World) {}, "without it": func(w *admintest.World) { clear(w.Indices) }} {
		t.Run(name, func(t *testing.T) {
			w := admintest.New(t, mirror+history, "").MustRun()
			w.Change(twoRows)
			mishap(w)
			testkit.Must(t, run(t, w))
			w.Change("delete 1")
			w.MustRun().WantRows("out", `2 {"sku":"b"}`)
			w.WantLog("history", `insert 1 {"sku":"a"}`, `insert 2 {"sku":"b"}`, "delete 1")
		})
	}
}

func TestAnotherSinkSkipsChangesOnlyWhenTold(t *testing.T) {
	w := admintest.New(t, mirror+history, "").MustRun()
	w.Change(twoRows)
	w.Trimmed = 2
	testkit.WantError(t, run(t, w), "history is lost", "--accept-gap history")
	w.WantRows("out", "")

	writes := onNth(w, 0, "writing", nil)
	if testkit.Must(t, run(t, w, "history")); *writes > 0 {
		t.Error("the copy was repeated")
	}
	w.Change("delete 1")
	w.MustRun().WantRows("out", `2 {"sku":"b"}`)
	w.WantLog("history", "delete 1")
}

func TestAStoppedRebuildIsResumed(t *testing.T) {
	w := admintest.New(t, mirror, twoRows+"\ninsert 3 {}").MustRun()
	interrupt(t, w, 3)
	begun := unseen(w)
	w.Change("delete 3")
	w.MustRun().WantRows("out", mirrored)

	writes := onNth(w, 0, "writing", nil)
	testkit.Must(t, run(t, w))
	if w.WantRows("out", mirrored); w.Aliases["out"] != begun[0] || *writes != 2 {
		t.Errorf("%d writes went to %s; want the last row and its delete to go to %s", *writes, w.Aliases["out"], begun)
	}
}

func TestAnUnfinishedCopyOfNoUseIsDiscarded(t *testing.T) {
	for name, c := range map[string]struct {
		pipeline string
		mishap   func(*admintest.World)
		want     string
	}{
		"after an edit":                   {mirror, func(w *admintest.World) { w.Edit(filtered(`value.sku == "b"`)) }, `2 {"sku":"b"}`},
		"after an edit that lets more in": {filtered(`value.sku == "b"`), func(w *admintest.World) { w.Edit(mirror) }, mirrored},
		"after its loss":                  {mirror, func(w *admintest.World) { delete(w.Indices, unseen(w)[0]) }, mirrored},
	} {
		t.Run(name, func(t *testing.T) {
			w := admintest.New(t, c.pipeline, twoRows).MustRun()
			onNth(w, 2, "reading", func() error { return admintest.ErrFault })
			testkit.WantError(t, run(t, w), admintest.ErrFault.Error())
			c.mishap(w)
			testkit.Must(t, run(t, w))
			if w.WantRows("out", c.want); len(unseen(w)) > 0 {
				t.Errorf("%s is left", unseen(w))
			}
		})
	}
}

func TestACopyThatIsLostMeanwhileIsNotSwitchedTo(t *testing.T) {
	w := admintest.New(t, mirror, twoRows).MustRun()
	onNth(w, 2, "writing", func() error {
		delete(w.Indices, unseen(w)[0])
		return nil
	})
	testkit.WantError(t, run(t, w), "has lost its copy", "begins anew")
	w.WantRows("out", mirrored)
	testkit.Must(t, run(t, w))
	w.WantRows("out", mirrored)
}

func TestAnIndexThatLacksRowsIsSwitchedToOnlyWhenTold(t *testing.T) {
	const before = `1 {"sku":"a"}, 2 {"odd":1}`
	for name, c := range map[string]struct {
		mishap        func(*admintest.World)
		refusal, want string
	}{
		"rejected": {func(w *admintest.World) { w.Strict = true }, "1 of its records were rejected", `1 {"sku":"a"}`},
		"left out": {func(w *admintest.World) { w.Edit(filtered(`value.sku == "z"`) + letters) }, "the new index is empty", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := admintest.New(t, mirror+letters, "insert 1 {\"sku\":\"a\"}\ninsert 2 {\"odd\":1}").MustRun()
			c.mishap(w)
			for range 2 {
				testkit.WantError(t, run(t, w), "nothing was switched", c.refusal, "--accept-gap out")
				w.WantRows("out", before)
			}
			testkit.Must(t, run(t, w, "out"))
			w.MustRun().WantRows("out", c.want)
			w.WantLog("letters")
		})
	}
}

func TestARowThatIsRejectedInTheLastPassStopsTheSwitch(t *testing.T) {
	w := admintest.New(t, mirror+letters, twoRows).MustRun()
	w.Strict = true
	onNth(w, 3, "opening an index", func() error {
		w.Change(`update 1 {"odd":1}`)
		return nil
	})
	if testkit.WantError(t, run(t, w), "nothing was switched", "rejected"); w.Aliases["out"] != "out" {
		t.Error("it was switched")
	}
}

func TestTheSwitchWaitsForARunningJob(t *testing.T) {
	w := admintest.New(t, mirror, twoRows).MustRun()
	job, err := w.Store(2).Acquire(t.Context(), dataflow.WholeTask)
	testkit.Must(t, err)
	r := newRebuild(t, w)
	waited := false
	r.Options.Log = slog.New(slog.NewTextHandler(writerFunc(func(line string) {
		if strings.Contains(line, "running in another process") {
			waited = w.Aliases["out"] == "out"
			w.Change("delete 1")
			testkit.Must(t, job.Close())
		}
	}), nil))
	if testkit.Must(t, r.Run(t.Context())); !waited {
		t.Error("it did not wait")
	}
	w.WantRows("out", `2 {"sku":"b"}`)
}

type writerFunc func(line string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestRefusedBeforeAnythingIsMade(t *testing.T) {
	store := func(t *testing.T, w *admintest.World, change func(*checkpoint.Manifest)) {
		lease, err := w.Store(2).Acquire(t.Context(), dataflow.WholeTask)
		testkit.Must(t, err)
		m := *lease.Latest().Manifest
		m.ID++
		change(&m)
		testkit.Must(t, errors.Join(lease.Commit(t.Context(), &m), lease.Close()))
	}
	const second = "  second: {type: index, alias: second, inputs: in}\n"
	for want, prepare := range map[string]func(*testing.T, *admintest.World){
		"nothing can be rebuilt": func(_ *testing.T, w *admintest.World) {
			w.Edit(strings.Replace(mirror, "type: rows", "type: rows, blind: true", 1))
		},
		"would split in two": func(_ *testing.T, w *admintest.World) {
			w.Edit(mirror + second)
			w.Aliases["second"] = "out"
		},
		"which cannot be rebuilt": func(_ *testing.T, w *admintest.World) {
			w.Edit(strings.Replace(mirror, "rows}", "rows}, other: {type: rows, blind: true}", 1) + "  second: {type: index, inputs: other}")
		},
		"spread over a cluster": func(t *testing.T, w *admintest.World) {
			store(t, w, func(m *checkpoint.Manifest) { m.Cluster = []byte("{}") })
		},
		"a fill or a repair is under way": func(t *testing.T, w *admintest.World) {
			store(t, w, func(m *checkpoint.Manifest) { m.Fill = new(checkpoint.Fill) })
		},
		"another process is rebuilding": func(t *testing.T, w *admintest.World) {
			lease, err := w.Store(1).Acquire(t.Context(), rebuild.Task)
			testkit.Must(t, err)
			context.AfterFunc(t.Context(), func() { _ = lease.Close() })
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := admintest.New(t, mirror, twoRows).MustRun()
			prepare(t, w)
			if testkit.WantError(t, run(t, w), want); len(w.Indices) != 1 || w.Aliases["out"] != "out" {
				t.Errorf("there are the indices %v", w.Indices)
			}
		})
	}
}

func TestAPlainMirrorGoesOnAfterACrashBehindTheSwitch(t *testing.T) {
	w := admintest.New(t, mirror, twoRows).MustRun()
	w.Change("insert 3 {}")
	w.OnStep = func(string) error {
		if w.Aliases["out"] != "out" {
			return admintest.ErrFault
		}
		return nil
	}
	testkit.WantError(t, run(t, w), admintest.ErrFault.Error())
	w.OnStep = nil
	w.Change("delete 3")
	w.MustRun().WantRows("out", mirrored)
}

// Readers see the whole old index or the whole new one. Whether the user then runs the rebuild again or only the job, the index ends right.
// Around the switch the job refuses to run, since it does not know under which keys the index has the rows.
func TestACrashAtEachStep(t *testing.T) {
	const (
		old   = `{"sku":"a"} {"sku":"a"}, {"sku":"b"} {"sku":"b"}`
		fresh = `{"sku":"b"} {"sku":"b"}, {"sku":"c"} {"sku":"c"}`
	)
	skipping := strings.Replace(bySKU, "type: rows", "type: rows, skips: true", 1)
	for name, c := range map[string]struct {
		pipeline string
		resumes  bool
	}{
		"resumed": {skipping, true}, "given up": {skipping, false},
		"resumed beside another sink": {bySKU + history, true}, "given up beside another sink": {bySKU + history, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			setUp := func(t *testing.T) *admintest.World {
				w := admintest.New(t, c.pipeline, twoRows).MustRun()
				w.Change(`update 1 {"sku":"c"}`)
				return w
			}
			admintest.AtEachStep(t, admintest.PowerLoss, []string{"reading", "writing", "storing a checkpoint", "switching"}, setUp,
				func(w *admintest.World) error { return run(t, w) },
				func(t *testing.T, w *admintest.World, _ error) {
					if seen := w.Rows("out"); w.Aliases["out"] != "out" && seen != fresh || c.pipeline == skipping && seen != fresh && seen != old {
						t.Errorf("readers see %s", seen)
					}
					w.Change("update 1 {\"sku\":\"d\"}\ndelete 2")
					if c.resumes {
						testkit.Must(t, run(t, w))
					} else if err := w.Run(); err != nil {
						testkit.WantError(t, err, "was interrupted as it switched", "--rebuild")
						testkit.Must(t, run(t, w))
					}
					w.MustRun().WantRows("out", `{"sku":"d"} {"sku":"d"}`)
					if strings.HasSuffix(c.pipeline, history) {
						w.WantLog("history", `read 1 {"sku":"a"}`, `read 2 {"sku":"b"}`, `update 1 {"sku":"c"}`, `update 1 {"sku":"d"}`, "delete 2")
					}
				})
		})
	}
}
