package file

import (
	"errors"
	"os"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
)

func TestSinkAcceptance(t *testing.T) {
	enginetest.Sink(t, func(t *testing.T) enginetest.SinkCase {
		t.Chdir(t.TempDir())
		return enginetest.SinkCase{
			Sink: configtest.Node(t, Sink, "path: new/folder/out.jsonl"),
			Seqs: func() (seqs []int64) {
				for line := range strings.Lines(contentOf(t, "new/folder/out.jsonl")) {
					record, err := new(jsonvalue.Parser).Parse(line)
					must(t, err)
					seqs = append(seqs, record.Get("value").Get("seq").Int())
				}
				return seqs
			},
		}
	})
}

type sinkJob struct {
	*job
	path   string
	writer engine.Writer
	stored engine.Restored
}

func newSinkJob(t *testing.T) *sinkJob {
	j := &sinkJob{job: newJob(t), path: "out"}
	j.task.Feed.Sources = "feed"
	return j
}

// other returns a job with no checkpoint that writes to the same file.
func (j *sinkJob) other(name, feed string) *sinkJob {
	other := &sinkJob{job: &job{t: j.t, task: j.task}, path: j.path}
	other.task.Pipeline, other.task.Lineage, other.task.Feed.Sources = name, name+feed, feed
	return other
}

// finish writes a line and stops cleanly.
func (j *sinkJob) finish(line string) {
	j.start()
	must(j.t, j.write(line))
	prepared, err := j.writer.Prepare(j.t.Context(), engine.Barrier{Final: true}, new(engine.Rejects))
	must(j.t, err)
	j.stored = engine.Restored{State: prepared.State, Drained: true}
	j.stop()
}

// crash stops after a line that a checkpoint covers, and one that none does.
func (j *sinkJob) crash() {
	j.start()
	must(j.t, j.write("kept"))
	j.checkpoint()
	must(j.t, j.write("later"))
	j.stop()
}

// wantRefusal checks that a start fails, again and again, and leaves the file as it is.
func (j *sinkJob) wantRefusal(part string) (err error) {
	j.t.Helper()
	before := contentOf(j.t, j.path)
	for range 2 {
		_, err = j.open()
		wantError(j.t, err, part)
	}
	j.wantContent(before)
	return err
}

func (j *sinkJob) wantContent(want string) {
	j.t.Helper()
	wantList(j.t, []string{contentOf(j.t, j.path)}, want)
}

func (j *sinkJob) open() (engine.Writer, error) {
	return configtest.Node(j.t, Sink, "format: value\npath: "+j.path).Open(j.t.Context(), j.task, j.stored)
}

func (j *sinkJob) start() {
	var err error
	j.writer, err = j.open()
	must(j.t, err)
	j.checkpoint()
}

func (j *sinkJob) checkpoint() {
	prepared, err := j.writer.Prepare(j.t.Context(), engine.Barrier{}, new(engine.Rejects))
	must(j.t, err)
	j.stored = engine.Restored{State: prepared.State}
}

func (j *sinkJob) write(line string) error {
	return j.writer.Write(j.t.Context(), []engine.Record{{Value: value.Raw(line)}}, new(engine.Rejects))
}

func (j *sinkJob) stop() { must(j.t, j.writer.Close()) }

func TestRestoreCutsOnlyItsOwnLines(t *testing.T) {
	for _, c := range []struct {
		name          string
		meanwhile     func(j *sinkJob)
		want, warning string
	}{
		{"untouched", func(*sinkJob) {}, "theirs\nkept\nnext\n", ""},
		{"torn line", func(j *sinkJob) { must(j.t, os.Truncate("out", int64(len("theirs\nkept\nla")))) }, "theirs\nkept\nnext\n", ""},
		{"folder moved", func(j *sinkJob) {
			content := contentOf(j.t, "out")
			j.t.Chdir(j.t.TempDir())
			put(j.t, "out", content)
		}, "theirs\nkept\nnext\n", ""},
		{"edited", func(j *sinkJob) { put(j.t, "out", "theirs\nKEPT\nlater") }, "theirs\nKEPT\nlater\nnext\n", "edited or replaced"},
		{"shortened", func(j *sinkJob) { put(j.t, "out", "x\n") }, "x\nnext\n", "edited or replaced"},
		{"deleted", func(j *sinkJob) { must(j.t, os.Remove("out")) }, "next\n", ""},
		{"journal lost", func(j *sinkJob) { must(j.t, os.Remove(".out.streamctl")) }, "theirs\nkept\nnext\n", ""},
		{"journal stale after a power cut", func(j *sinkJob) {
			put(j.t, ".out.streamctl", strings.Replace(contentOf(j.t, ".out.streamctl"), `"boot":"`, `"boot":"earlier`, 1))
			appendTo(j.t, "out", "unnoted\n")
		}, "theirs\nkept\nnext\n", ""},
		{"drained", func(j *sinkJob) { j.stored.Drained = true }, "theirs\nkept\nlater\nnext\n", ""},
		{"another path", func(j *sinkJob) {
			must(j.t, os.Rename("out", "other"))
			j.path = "other"
		}, "theirs\nkept\nlater\nnext\n", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := newSinkJob(t)
			put(t, "out", "theirs")
			j.crash()
			c.meanwhile(j)
			j.start()
			must(t, j.write("next"))
			j.stop()
			wantList(t, []string{contentOf(t, j.path)}, c.want)
			j.wantWarning(c.warning)
		})
	}
}

func TestLinesOfAnotherJobAreKept(t *testing.T) {
	first := newSinkJob(t)
	second := first.other("second", "other")
	first.crash()
	_ = second.wantRefusal("the job test did not stop cleanly")

	first.start()
	first.stop()
	for range 2 * mostSpans {
		second.finish("b")
	}
	first.finish("a")
	first.wantContent("kept\n" + strings.Repeat("b\n", 2*mostSpans) + "a\n")
}

func TestLinesBehindThoseToTakeBackAreKept(t *testing.T) {
	j := newSinkJob(t)
	j.crash()
	second := j.other("second", "other")
	second.stored.AcceptGap = true
	second.finish("theirs")
	_ = j.wantRefusal("move the lines from byte 11 on")
	j.stored.AcceptGap = true
	j.finish("later")
	j.wantContent("kept\nlater\ntheirs\nlater\n")
}

func TestLinesOfAnotherProgramAreKept(t *testing.T) {
	if bootID() == "" {
		t.Skip("this system cannot tell a crash from a power cut")
	}
	j := newSinkJob(t)
	j.start()
	appendTo(t, "out", "before\n")
	must(t, j.write("later"))
	j.stop()
	appendTo(t, "out", "behind\n")
	_ = j.wantRefusal("others have added")

	put(t, "out", "before\nlater\n")
	j.start()
	j.stop()
	appendTo(t, "out", "behind\n")
	j.finish("later")
	j.wantContent("before\nbehind\nlater\n")
}

func TestJobWithoutItsCheckpointIsRefused(t *testing.T) {
	for name, who := range map[string][2]string{"store lost": {"test", "feed"}, "renamed": {"renamed", "feed"}, "same name": {"test", "other"}} {
		t.Run(name, func(t *testing.T) {
			j := newSinkJob(t)
			j.finish("a")
			j.other("stranger", "third").finish("b")
			again := j.other(who[0], who[1])
			if fault, _ := errors.AsType[*engine.TargetError](again.wantRefusal("holds the output of sink node of the job test")); fault == nil || fault.Fault != engine.TargetTaken {
				t.Errorf("fault = %v", fault)
			}
			must(t, os.Remove("out"))
			again.finish("c")
			again.wantContent("c\n")
		})
	}
}

func TestJobAppendsAgainAfterAResetOrWithoutAStore(t *testing.T) {
	j := newSinkJob(t)
	j.finish("a")
	reset := j.other("test", "feed")
	reset.task.Resumed = true
	reset.finish("a")
	j.other("test", "").finish("a")
	for _, lineage := range []string{"one run", "another"} {
		forgetful := j.other("test", "feed")
		forgetful.task.Forgetful, forgetful.task.Lineage = true, lineage
		forgetful.finish("b")
	}
	j.wantContent("a\na\na\nb\nb\n")
}

func TestOlderCopyIsRefused(t *testing.T) {
	j := newSinkJob(t)
	j.finish("first")
	j.finish("second")
	put(t, "out", "first\n")
	if fault, _ := errors.AsType[*engine.TargetError](j.wantRefusal("6 of the 13 bytes")); fault == nil || fault.Fault != engine.TargetLost {
		t.Errorf("fault = %v", fault)
	}
	j.stored.AcceptGap = true
	j.finish("third")

	j.start()
	defer j.stop()
	put(t, "out", "first\n")
	wantError(t, j.write("fourth"), "restored from an older copy")
	j.wantContent("first\n")
}

func TestStoredJournalStillOpens(t *testing.T) {
	journal := contentOf(t, "testdata/journal-v1.json")
	j := newSinkJob(t)
	put(t, "out", "a\n")
	put(t, ".out.streamctl", journal)
	_ = j.other("renamed", "feed").wantRefusal("holds the output of")
}

func TestEmptyCheckpointDoesNotEmptyAnotherFile(t *testing.T) {
	j := newSinkJob(t)
	j.start()
	j.stop()
	put(t, "other", "theirs\n")
	must(t, os.Rename("other", "out"))
	j.start()
	j.stop()
	wantList(t, []string{contentOf(t, "out")}, "theirs\n")
	j.wantWarning("edited or replaced")
}

func TestSecondWriterIsRefusedBeforeItCuts(t *testing.T) {
	j := newSinkJob(t)
	j.start()
	defer j.stop()
	must(t, j.write("a"))
	_, err := j.open()
	wantError(t, err, "cannot write to out: another sink or job is writing to it")
	wantList(t, []string{contentOf(t, "out")}, "a\n")
}

func TestFolderIsRefused(t *testing.T) {
	j := newSinkJob(t)
	put(t, "out/a", "")
	_, err := j.open()
	wantError(t, err, "it is a folder")
}

func TestStoredStateWithAnOpeningStillOpens(t *testing.T) {
	state := contentOf(t, "testdata/state-v1-opening.json")
	j := newSinkJob(t)
	j.stored.State = []byte(state)
	put(t, "out", "a\n")
	_ = j.wantRefusal("it was shortened")
	put(t, "out", "a\nb\nlater\n")
	j.start()
	j.stop()
	j.wantContent("a\nb\n")
}

func TestStoredStateStillOpens(t *testing.T) {
	state := contentOf(t, "testdata/state-v1.json")
	j := newSinkJob(t)
	kept := strings.Repeat("kept\n", 50000)
	put(t, "out", kept+"later\n")
	j.stored.State = []byte(state)
	j.start()
	j.stop()
	if got := contentOf(t, "out"); got != kept {
		t.Errorf("the file has %d bytes, want %d", len(got), len(kept))
	}

	j.stored.State = []byte(`{"version":2}`)
	_, err := j.open()
	wantError(t, err, "has format 2")
}
