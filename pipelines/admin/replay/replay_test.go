package replay_test

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"streamctl/engine/dataflow"
	"streamctl/internal/testkit"
	"streamctl/pipelines"
	"streamctl/pipelines/admin/admintest"
	"streamctl/pipelines/admin/replay"
)

// toIndex returns a pipeline in which each operator reads the one before, and the index's rejects are kept.
func toIndex(sourceKeys string, operators ...string) string {
	return pipeline(sourceKeys, "index", "out", operators...)
}

// toLog returns a pipeline whose filter rejects the rows with text in n, and whose sink gets each record once.
func toLog(where string) string {
	return pipeline("", "log", "a", "filter, where: '"+where+"'")
}

func pipeline(sourceKeys, sinkType, rejecter string, operators ...string) string {
	text, last := "sources: {in: {type: rows, "+sourceKeys+"}}\noperators:\n", "in"
	for i, operator := range operators {
		id := string(rune('a' + i))
		text, last = text+"  "+id+": {inputs: "+last+", type: "+operator+"}\n", id
	}
	return text + "sinks:\n  out: {type: " + sinkType + ", inputs: " + last + "}\n  letters: {type: log, inputs: " + rejecter + ".errors}\n"
}

// withLetters returns a world whose job has passed some changes to a strict index, which is strict no longer.
func withLetters(t *testing.T, pipeline, changes string) *admintest.World {
	w := admintest.New(t, pipeline, "").MustRun()
	w.Change(changes)
	w.Strict = true
	w.MustRun().Strict = false
	return w
}

// send replays the given letters, or else all that the job has written.
func send(t *testing.T, w *admintest.World, request replay.Request, letters ...string) (replay.Report, error) {
	t.Helper()
	if letters == nil {
		letters = w.Logs["letters"]
	}
	path := filepath.Join(t.TempDir(), "letters.jsonl")
	testkit.Must(t, os.WriteFile(path, []byte(strings.Join(letters, "\n")), 0o600))
	var err error
	request.Letters, err = pipelines.LettersInFile(path)
	testkit.Must(t, err)
	return (&replay.Replayer{Nodes: w.Nodes(), Parallelism: 2, Options: w.Options()}).Run(t.Context(), request)
}

func wantReport(t *testing.T, w *admintest.World, request replay.Request, want string, letters ...string) {
	t.Helper()
	report, err := send(t, w, request, letters...)
	if testkit.Must(t, err); strings.TrimSpace(report.String()) != want {
		t.Errorf("the report is %q, want %q", report, want)
	}
}

const reread = "out: 1 replayed as source in has them now, and not as the dead letters have them"

func TestACorrectedLetterArrivesAndTheJobGoesOn(t *testing.T) {
	w := withLetters(t, toIndex(""), "insert 1 {\"odd\":1}\ninsert 2 {}")
	corrected := strings.Replace(w.Logs["letters"][0], `{"odd":1}`, `{"even":1}`, 1)
	wantReport(t, w, replay.Request{DryRun: true}, "out: 1 to replay", corrected)
	w.WantRows("out", "2 {}")

	w.Change("delete 2")
	wantReport(t, w, replay.Request{}, "out: 1 replayed", corrected)
	w.WantRows("out", `1 {"even":1}, 2 {}`)
	w.MustRun().WantRows("out", `1 {"even":1}`)
}

func TestALetterThatIsRejectedAgainBecomesANewOne(t *testing.T) {
	w := withLetters(t, toIndex(""), `insert 1 {"odd":1}`)
	w.Strict = true
	wantReport(t, w, replay.Request{}, "out: 1 replayed, 1 rejected again")
	w.WantLog("letters", w.Logs["letters"][0], w.Logs["letters"][0])
}

func TestALetterUndoesNoNewerChange(t *testing.T) {
	for name, c := range map[string]struct{ pipeline, later, report, want string }{
		"an update":                        {toIndex(""), `update 1 {"n":2}`, "out: 1 replayed, 1 skipped for a newer version in the target", `1 {"n":2}`},
		"a delete":                         {toIndex(""), `delete 1`, reread, ""},
		"a change that a filter keeps out": {toIndex("", "filter, where: value.n == 1"), `update 1 {"n":2}`, reread, ""},
		"the same, behind a map": {
			toIndex("", "map, set: {m: value.n}", "cdc_merge, materialize: true", "filter, where: value.m == 1"), `update 1 {"n":2}`, reread, "",
		},
		"a change that a filter lets in": {
			toIndex("", "map, set: {m: value.n}", "filter, where: value.m < 3"), `update 1 {"n":2}`,
			"out: 1 replayed, 1 skipped for a newer version in the target", `1 {"n":2,"m":2}`,
		},
		"a delete that cannot be looked up": {
			toIndex("blind: true"), `delete 1`, "out: 1 replayed, 1 rejected again (1 could undo a newer change, and need --force)", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withLetters(t, c.pipeline, "insert 1 {\"n\":1,\"odd\":1}\n"+c.later)
			if c.want == "" {
				clear(w.Seen("out").Versions) // As an index forgets its deletes after a while.
			}
			wantReport(t, w, replay.Request{}, c.report)
			w.WantRows("out", c.want)
		})
	}
}

func TestForceSendsALetterAsItIs(t *testing.T) {
	w := withLetters(t, toIndex(""), "insert 1 {\"odd\":1}\ndelete 1")
	clear(w.Seen("out").Versions)
	wantReport(t, w, replay.Request{Force: true}, "out: 1 replayed")
	w.WantRows("out", `1 {"odd":1}`)
}

// handWritten has no reader of errors, so that a record which is withheld stops the replay.
func handWritten(t *testing.T, changes string, operators ...string) *admintest.World {
	text, _, _ := strings.Cut(toIndex("blind: true", operators...), "  letters:")
	w := admintest.New(t, text, "").MustRun()
	w.Change(changes)
	return w.MustRun()
}

func TestAVersionDoesNotLetADeletedRowComeBack(t *testing.T) {
	w := handWritten(t, "insert 1 {\"n\":1}\ndelete 1\ninsert 2 {\"n\":2}")
	clear(w.Seen("out").Versions)
	_, err := send(t, w, replay.Request{}, `{"format_version":2,"node":"out","origin":{"source":"in"},"passed":[],
		"record":{"op":"insert","table":"t","version":"1","key":1,"key_encoding":"json","value":{"n":1},"value_encoding":"json"}}`)
	testkit.WantError(t, err, "--force")
	w.WantRows("out", `2 {"n":2}`)
}

func TestAReplayUnderASharedKeyUndoesNothing(t *testing.T) {
	w := handWritten(t, "insert 1 {\"sku\":\"a\",\"n\":1}\ndelete 1\ninsert 2 {\"sku\":\"a\",\"n\":2}", "key_by, fields: [sku]", "map, cast: {n: int}")
	_, err := send(t, w, replay.Request{SkipOperators: true}, `{"format_version":2,"node":"b","origin":{"source":"in"},"record":{"op":"insert","table":"t","version":"1",
		"key":{"sku":"a"},"key_encoding":"json","value":{"sku":"a","n":1},"value_encoding":"json","identity":{"key":{"sku":"a"},"was":1},"identity_encoding":"json"}}`)
	testkit.WantError(t, err, "--force")
	w.WantRows("out", `{"sku":"a"} {"sku":"a","n":2}`)
}

func TestNoOlderChangeFollowsARowThatWasReadAgain(t *testing.T) {
	w := withLetters(t, toLog("value.n > 0"), `insert 1 {"n":"one"}`)
	w.Change("update 1 {\"n\":2}\nupdate 1 {\"n\":3}")
	wantReport(t, w, replay.Request{}, "a: 1 replayed as source in has them now, and not as the dead letters have them")
	const last = `update 1 {"n":3}`
	w.MustRun().WantLog("out", last, last, last)
}

func TestALetterPassesEachOfTodaysOperatorsOnce(t *testing.T) {
	const double, add = "map, set: {n: value.n * 2}", "map, set: {n: value.n + 1}"
	w := withLetters(t, pipeline("blind: true", "log", "b", double, "map, cast: {n: int, odd: int}"), `append - {"n":5,"odd":"x"}`)
	w.Edit(pipeline("blind: true", "log", "b", add, "map, remove: odd"))
	_, err := send(t, w, replay.Request{})
	testkit.WantError(t, err, "passed other operators than today's, from a on", "Nothing was replayed")

	w.Edit(pipeline("blind: true", "log", "b", double, "map, remove: odd"))
	_, err = send(t, w, replay.Request{Node: "a"})
	testkit.WantError(t, err, "has passed operator a already")

	w.Edit(strings.Replace(pipeline("blind: true", "log", "b", double, "map, remove: odd"), "b: {inputs: a", "new: {inputs: a, type: "+add+"}\n  b: {inputs: new", 1))
	wantReport(t, w, replay.Request{}, "b: 1 replayed by way of new")
	w.WantLog("out", `{"n":11}`)
}

func TestALetterReachesNoOtherReaderOfItsInput(t *testing.T) {
	w := withLetters(t, toIndex("")+"  history: {type: log, inputs: in}", "insert 1 {\"odd\":1}\ndelete 1")
	wantReport(t, w, replay.Request{}, reread)
	w.MustRun().WantLog("history", `insert 1 {"odd":1}`, "delete 1")
}

func TestRefusedBeforeAnythingIsSent(t *testing.T) {
	edit := func(from, to string) func(*testing.T, *admintest.World) {
		return func(_ *testing.T, w *admintest.World) {
			w.Logs["letters"][1] = strings.Replace(w.Logs["letters"][1], from, to, 1)
		}
	}
	for want, prepare := range map[string]func(*testing.T, *admintest.World){
		`the pipeline has no node "uot"`:      edit(`"node":"out"`, `"node":"uot"`),
		"source in cannot take a record back": edit(`"node":"out"`, `"node":"in"`),
		`unknown operation "upsert"`:          edit(`"op":"insert"`, `"op":"upsert"`),
		"the job is running": func(t *testing.T, w *admintest.World) {
			lease, err := w.Store(2).Acquire(t.Context(), dataflow.WholeTask)
			testkit.Must(t, err)
			t.Cleanup(func() { testkit.Must(t, lease.Close()) })
		},
		"the job did not stop cleanly": func(t *testing.T, w *admintest.World) {
			w.OnStep = func(doing string) error { return map[string]error{"reading": admintest.ErrFault}[doing] }
			testkit.WantError(t, w.Run(), admintest.ErrFault.Error())
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := withLetters(t, toIndex(""), "insert 1 {\"odd\":1}\ninsert 2 {\"odd\":2}")
			prepare(t, w)
			report, err := send(t, w, replay.Request{})
			if testkit.WantError(t, err, want); len(report.Passes) > 0 {
				t.Errorf("the report is %s", report)
			}
			w.WantRows("out", "")
		})
	}
}

// A pass arrives whole or not at all, the report says which unless the store is out of reach, and the job's own records come once.
func TestAMishapAtEachStep(t *testing.T) {
	letters := []string{`{"n":"one"}`, `{"n":"two"}`}
	setUp := func(t *testing.T) *admintest.World {
		w := withLetters(t, toLog("value.n > 0"), "append - {\"n\":1}\nappend - "+strings.Join(letters, "\nappend - "))
		w.Change(`append - {"n":2}`)
		w.Edit(toLog("true"))
		return w
	}
	for _, mishap := range []admintest.Mishap{admintest.PowerLoss, admintest.Failure} {
		var report replay.Report
		work := func(w *admintest.World) (err error) {
			report, err = send(t, w, replay.Request{})
			return err
		}
		admintest.AtEachStep(t, mishap, []string{"storing a checkpoint", "committing"}, setUp, work, func(t *testing.T, w *admintest.World, err error) {
			arrived := slices.Contains(w.MustRun().Logs["out"], letters[0])
			if done := len(report.Passes) > 0 && report.Passes[0].Done; done != arrived && (mishap == admintest.Failure || !strings.Contains(err.Error(), "is unknown")) {
				t.Errorf("the letters have arrived: %t. The report is %q, and the error %v", arrived, report, err)
			}
			if !arrived {
				wantReport(t, w, replay.Request{}, "a: 2 replayed")
			}
			w.WantLog("out", append([]string{`{"n":1}`, `{"n":2}`}, letters...)...)
		})
	}
}

func TestTheLargestAndDeepestRecordsReplay(t *testing.T) {
	dir := t.TempDir()
	load := func(check string) *pipelines.Pipeline {
		p, err := pipelines.Loader{}.Parse(filepath.Join(dir, "p.yaml"), []byte(`
sources: {in: {type: file, paths: in.txt, format: lines}}
operators:
  parse: {type: convert, from: json, inputs: in}
  check: {type: filter, where: '`+check+`', inputs: parse}
sinks:
  out: {type: file, path: out, format: value, inputs: check}
  rejected: {type: file, path: letters, inputs: check.errors}`))
		testkit.Must(t, err)
		return p
	}
	// The letter of the first is larger than a record may be, and that of the second deeper.
	records := `"` + strings.Repeat("a", 64<<20-2) + "\"\n" + strings.Repeat("[", 256) + strings.Repeat("]", 256) + "\n"
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "in.txt"), []byte(records), 0o600))
	options := pipelines.Options{Log: slog.New(slog.DiscardHandler), Stdout: io.Discard}
	testkit.Must(t, load("value > 1").NewJob(options).Run(t.Context()))
	letters := filepath.Join(dir, "letters")
	if info, err := os.Stat(letters); err != nil || info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the letters' file is %v, %v", info.Mode(), err)
	}
	source, err := pipelines.LettersInFile(letters)
	testkit.Must(t, err)
	_, err = load("true").Admin().Replay(options).Run(t.Context(), replay.Request{Letters: source})
	testkit.Must(t, err)
	if out, err := os.ReadFile(filepath.Join(dir, "out")); err != nil || string(out) != records {
		t.Errorf("got %d bytes, %v", len(out), err)
	}
}
