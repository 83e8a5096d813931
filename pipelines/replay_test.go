package pipelines

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"streamctl/internal/testkit"
	"streamctl/pipelines/admin/replay"
)

func replayLetters(t *testing.T, job *replay.Replayer, path string) (replay.Report, error) {
	t.Helper()
	letters, err := LettersInFile(path)
	testkit.Must(t, err)
	return job.Run(t.Context(), replay.Request{Letters: letters})
}

func TestAVersionDoesNotLetADeletedRowComeBack(t *testing.T) {
	w, c := newWorld("insert 1 {\"n\":1}\ndelete 1\ninsert 2 {\"n\":2}"), chain{}
	testkit.Must(t, w.run(t, c))
	clear(w.versions) // As an index does after gc_deletes.
	path := filepath.Join(t.TempDir(), "letters.jsonl")
	testkit.Must(t, os.WriteFile(path, []byte(`{"format_version":2,"node":"out","origin":{"source":"in"},"passed":[],
		"record":{"op":"insert","table":"t","version":"1","key":1,"key_encoding":"json","value":{"n":1},"value_encoding":"json"}}`), 0o600))
	_, err := replayLetters(t, &replay.Replayer{Nodes: w.nodes(t, c), Parallelism: 1, Options: w.options(c)}, path)
	if testkit.WantError(t, err, "--force"); len(w.rows) != 1 {
		t.Errorf("the target holds %s", w.contents())
	}
}

func TestTheLargestAndDeepestRecordsReplay(t *testing.T) {
	dir := t.TempDir()
	load := func(check string) *Pipeline {
		p, err := Loader{}.Parse(filepath.Join(dir, "p.yaml"), []byte(`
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
	options := Options{Log: slog.New(slog.DiscardHandler), Stdout: io.Discard}
	testkit.Must(t, load("value > 1").NewJob(options).Run(t.Context()))
	letters := filepath.Join(dir, "letters")
	if info, err := os.Stat(letters); err != nil || info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the letters' file is %v, %v", info.Mode(), err)
	}
	_, err := replayLetters(t, load("true").Replay(options), letters)
	testkit.Must(t, err)
	if out, err := os.ReadFile(filepath.Join(dir, "out")); err != nil || string(out) != records {
		t.Errorf("got %d bytes, %v", len(out), err)
	}
}
