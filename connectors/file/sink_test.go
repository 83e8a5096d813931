package file

import (
	"os"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/acceptance"
	"streamctl/internal/config/configtest"
	"streamctl/internal/jsonvalue"
)

func TestSinkAcceptance(t *testing.T) {
	acceptance.Sink(t, func(t *testing.T) acceptance.Target {
		t.Chdir(t.TempDir())
		return acceptance.Target{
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

func newSinkJob(t *testing.T) *sinkJob { return &sinkJob{job: newJob(t), path: "out"} }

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
		{"torn line", func(j *sinkJob) { appendTo(j.t, "out", "to") }, "theirs\nkept\nnext\n", ""},
		{"folder moved", func(j *sinkJob) {
			content := contentOf(j.t, "out")
			j.t.Chdir(j.t.TempDir())
			put(j.t, "out", content)
		}, "theirs\nkept\nnext\n", ""},
		{"edited", func(j *sinkJob) { put(j.t, "out", "theirs\nKEPT\nlater") }, "theirs\nKEPT\nlater\nnext\n", "edited or replaced"},
		{"shortened", func(j *sinkJob) { put(j.t, "out", "x\n") }, "x\nnext\n", "edited or replaced"},
		{"deleted", func(j *sinkJob) { must(j.t, os.Remove("out")) }, "next\n", "edited or replaced"},
		{"drained", func(j *sinkJob) { j.stored.Drained = true }, "theirs\nkept\nlater\nnext\n", "changed since the job stopped"},
		{"another path", func(j *sinkJob) {
			must(j.t, os.Rename("out", "other"))
			j.path = "other"
		}, "theirs\nkept\nlater\nnext\n", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := newSinkJob(t)
			put(t, "out", "theirs")
			j.start()
			must(t, j.write("kept"))
			j.checkpoint()
			must(t, j.write("later"))
			j.stop()
			c.meanwhile(j)
			j.start()
			must(t, j.write("next"))
			j.stop()
			wantList(t, []string{contentOf(t, j.path)}, c.want)
			j.wantWarning(c.warning)
		})
	}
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
	wantError(t, err, "unknown format")
}
