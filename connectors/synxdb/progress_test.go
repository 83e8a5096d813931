package synxdb

import (
	"context"
	"os"
	"reflect"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/enginetest"
	"streamctl/internal/testkit"
)

var must = testkit.Must

var wantError = testkit.WantError

// wantOutcome wants an error with the part, or success if that is empty.
func wantOutcome(t testing.TB, err error, part string) {
	t.Helper()
	if part == "" {
		must(t, err)
	} else {
		wantError(t, err, part)
	}
}

func sample(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	must(t, err)
	return data
}

func TestStoredFormat1(t *testing.T) {
	s, err := restoreState(engine.Task{Repeatable: true}, engine.Restored{State: sample(t, "state-v1.json")})
	must(t, err)
	want := state{
		Version: 2, Seq: 7, Sealed: 3, Seen: offsets{"in": {"t/0": {Generation: "g", Next: 40}}},
		Progress: progress{Version: 1, Mode: modeOffsets, Lineage: "L", Offsets: offsets{"in": {"t/0": {"g", 42, 2, true}}}},
	}
	if !reflect.DeepEqual(s, want) {
		t.Errorf("got %+v", s)
	}
	p, err := decodeProgress(string(sample(t, "progress-v1.json")))
	if err != nil || !reflect.DeepEqual(p, storedProgress{progress: progress{Version: 1, Mode: modeCheckpoints, Lineage: "L", Segments: 2, Records: 500}, History: storedHistory{Incomplete: true}}) {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestStoredFormat2(t *testing.T) {
	s, err := restoreState(engine.Task{}, engine.Restored{State: sample(t, "state-v2.json")})
	want := state{
		Version: 2, Seq: 7, Sealed: 3, ResetAt: 5, Ledger: ledgerPlace{"streamctl_job_db", "job/db"}, Loaded: offsets{"in": {"t/0": {"g", 42, 2, true}}},
		Progress: progress{Version: 2, Mode: modeCheckpoints, Lineage: "L", Segments: 3},
	}
	if must(t, err); !reflect.DeepEqual(s, want) {
		t.Errorf("got %+v", s)
	}
	p, err := decodeProgress(string(sample(t, "progress-v2.json")))
	history := storedHistory{Tables: map[string]tableHistory{"public.items": {[]string{"name"}, "t/0", 1777887012481}}}
	writer := engine.Stamp{Job: "job", Node: "db", Lineage: "L", Feed: engine.Feed{Sources: "s", Operators: "o"}}
	marks := storedMarks{"16390 741", []tableMark{{"public", "items", 16384, 16401, "p2", someRows}}}
	if must(t, err); !reflect.DeepEqual(p, storedProgress{want.Progress, history, writer, marks}) {
		t.Errorf("got %+v", p)
	}
}

func TestOffsetsAreTakenUpOnlyAfterADrain(t *testing.T) {
	from := engine.Restored{State: sample(t, "state-v2.json")}
	_, err := restoreState(engine.Task{Repeatable: true}, from)
	wantError(t, err, "did not stop cleanly")
	from.Drained = true
	s, err := restoreState(engine.Task{Repeatable: true}, from)
	if must(t, err); s.Progress.Mode != modeOffsets || s.Progress.Offsets["in"]["t/0"].Next != 42 {
		t.Errorf("got %+v", s)
	}
}

func TestWhatWasLoadedByOffsetsIsNotStagedAgain(t *testing.T) {
	for generation, want := range map[string][]bool{"g": {true, false, true, true, false}, "anew": {false, false, false, false, false}} {
		task := enginetest.Task(t)
		task.Generation = func(context.Context, string, string) (string, error) { return generation, nil }
		s, err := restoreState(task, engine.Restored{State: sample(t, "state-v1.json")})
		must(t, err)
		s.Progress, err = s.reconcile(9, progress{Mode: modeOffsets, Offsets: offsets{"in": {"t/0": {"g", 50, 1, true}}}})
		must(t, err)
		h := handover{task: task, loaded: s.Loaded, splits: map[splitID]*handedSplit{}}
		var dropped []bool
		for _, position := range []uint64{45, 50, 48, 49, 49} {
			repeats, err := h.repeats(t.Context(), &engine.Record{Origin: engine.Origin{Source: "in", Split: "t/0", Position: position}})
			must(t, err)
			if dropped = append(dropped, repeats); position == 45 {
				h.prune()
			}
		}
		if h.prune(); !reflect.DeepEqual(dropped, want) || len(s.Loaded) > 0 || s.Progress.Mode != modeCheckpoints {
			t.Errorf("in generation %s: dropped %v, want %v; the state is %+v", generation, dropped, want, s)
		}
	}
}

func TestReconcile(t *testing.T) {
	segments := func(lineage string, full, records int64) progress {
		return progress{Mode: modeCheckpoints, Lineage: lineage, Segments: full, Records: records}
	}
	byOffsets := progress{Mode: modeOffsets, Lineage: "other"}
	for _, c := range []struct {
		ours   progress
		seq    int64
		stored progress
		want   string
	}{
		{segments("L", 1, 0), 5, byOffsets, ""},
		{segments("L", 1, 0), 6, segments("L", 1, 9), ""},
		{segments("L", 1, 0), 7, segments("L", 2, 0), ""},
		{segments("L", 1, 0), 8, segments("L", 2, 1), "ahead"},
		{segments("L", 1, 0), 6, segments("M", 1, 9), "other checkpoints"},
		{segments("L", 1, 0), 4, segments("L", 0, 9), "missing"},
		{progress{Mode: modeOffsets}, 9, byOffsets, ""},
		{progress{Mode: modeOffsets}, 4, byOffsets, "missing"},
		{progress{Mode: modeOffsets}, 9, segments("", 1, 0), "other checkpoints"},
	} {
		got, err := (&state{Seq: 5, Sealed: 2, Progress: c.ours}).reconcile(c.seq, c.stored)
		wantOutcome(t, err, c.want)
		if fromDatabase := c.seq > 5 && err == nil; reflect.DeepEqual(got, c.stored) != fromDatabase {
			t.Errorf("%+v goes on from %+v", c, got)
		}
	}
}

func TestWhatIsDroppedAsARepeat(t *testing.T) {
	type arrival struct {
		position  uint64
		op        engine.Op
		continues bool
	}
	const row, fence = engine.OpAppend, engine.OpDDL
	for name, c := range map[string]struct {
		seen, taken offset
		arrivals    []arrival
		want        []bool
	}{
		"a replay":                        {offset{Next: 3}, offset{Next: 5}, []arrival{{3, row, false}, {4, row, false}, {5, row, false}}, []bool{true, true, false}},
		"rows that share a position":      {offset{}, offset{Next: 5, Count: 2, Partial: true}, []arrival{{4, row, true}, {4, row, true}, {4, row, false}}, []bool{true, true, false}},
		"a delete and a row for one":      {offset{}, offset{Next: 5, Count: 1}, []arrival{{4, row, true}, {4, row, false}, {5, row, true}, {5, row, false}}, []bool{true, true, false, false}},
		"fences that share a position":    {offset{}, offset{Next: 5, Count: 1, Partial: true}, []arrival{{4, fence, false}, {4, fence, false}}, []bool{true, false}},
		"a rewind in a run":               {offset{}, offset{Next: 9}, []arrival{{6, row, false}, {2, row, false}, {3, row, false}}, []bool{true, false, false}},
		"a rewind to the same position":   {offset{}, offset{Next: 1}, []arrival{{0, row, false}, {0, row, false}}, []bool{true, false}},
		"a rewind behind the checkpoint ": {offset{Next: 7}, offset{Next: 9}, []arrival{{2, row, false}}, []bool{false}},
	} {
		task := enginetest.Task(t)
		task.Generation = func(context.Context, string, string) (string, error) { return "new", nil }
		s := split{seen: c.seen, taken: c.taken}
		var dropped []bool
		for _, a := range c.arrivals {
			must(t, s.see(t.Context(), task, &engine.Record{Op: a.op, Origin: engine.Origin{Position: a.position}}, a.continues))
			dropped = append(dropped, s.taken.covers(s.seen))
		}
		if !reflect.DeepEqual(dropped, c.want) || (s.seen.Generation == "new") != strings.Contains(name, "rewind") {
			t.Errorf("%s: dropped %v and ended at %+v, want %v", name, dropped, s.seen, c.want)
		}
	}
}
