package file

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/internal/testkit"
)

var must = testkit.Must

var wantError = testkit.WantError

func wantList(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func put(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o750))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func appendTo(t testing.TB, path, content string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = f.WriteString(content)
	must(t, errors.Join(err, f.Close()))
}

func contentOf(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func inUTF16(order binary.AppendByteOrder, s string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func gzipped(t testing.TB, s string) string {
	var packed strings.Builder
	w, err := gzip.NewWriterLevel(&packed, gzip.HuffmanOnly)
	must(t, err)
	_, err = io.WriteString(w, s)
	must(t, errors.Join(err, w.Close()))
	return packed.String()
}

func inZstd(t testing.TB, s string) string {
	w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	must(t, err)
	return string(w.EncodeAll([]byte(s), nil))
}

// job plays the engine's part, in a new working directory.
type job struct {
	t    *testing.T
	task engine.Task
	logs bytes.Buffer
}

func newJob(t *testing.T) *job {
	t.Chdir(t.TempDir())
	j := &job{t: t, task: enginetest.Task(t)}
	j.task.Log = slog.New(slog.NewTextHandler(&j.logs, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return j
}

// wantWarning checks the warnings since the last call. An empty part stands for none.
func (j *job) wantWarning(part string) {
	j.t.Helper()
	if logs := j.logs.String(); !strings.Contains(logs, part) || (part == "" && logs != "") {
		j.t.Fatalf("warnings = %q, want %q", logs, part)
	}
	j.logs.Reset()
}

type sourceJob struct {
	*job
	config string
	reader engine.Reader
	stored []engine.Split
}

func newSourceJob(t *testing.T, config string) *sourceJob {
	return &sourceJob{job: newJob(t), config: config}
}

func (j *sourceJob) open() (err error) {
	j.reader, err = enginetest.OpenReader(j.t, configtest.Node(j.t, Source, j.config), j.task, j.stored)
	return err
}

func (j *sourceJob) stop() {
	var err error
	j.stored, err = j.reader.Snapshot()
	must(j.t, errors.Join(err, j.reader.Close()))
}

// run reads from the stored positions until the source ends or fails.
func (j *sourceJob) run() (out engine.Output, err error) {
	if err := j.open(); err != nil {
		return out, err
	}
	defer j.stop()
	for err == nil {
		err = j.reader.Poll(j.t.Context(), &out)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return out, err
}

func (j *sourceJob) wantRun(want ...string) {
	j.t.Helper()
	out, err := j.run()
	must(j.t, err)
	wantList(j.t, describe(j.t, out), want...)
}

// await polls a running reader until it has given as many records as wanted.
func (j *sourceJob) await(want ...string) {
	j.t.Helper()
	ctx, cancel := context.WithTimeout(j.t.Context(), time.Minute)
	defer cancel()
	var out engine.Output
	for produced(&out) < len(want) {
		must(j.t, j.reader.Poll(ctx, &out))
	}
	wantList(j.t, describe(j.t, out), want...)
}

// wantQuiet checks that a following reader finds nothing. A poll that emits nothing has ended a
// round of all files, so the second one has looked at each.
func (j *sourceJob) wantQuiet() {
	j.t.Helper()
	var out engine.Output
	for range 2 {
		must(j.t, j.reader.Poll(j.t.Context(), &out))
	}
	wantList(j.t, describe(j.t, out))
}

// describe gives "position value" for each record, then "position! value" for
// each reject. A position is followed by its index, if it has one.
func describe(t testing.TB, out engine.Output) (lines []string) {
	add := func(r engine.Record, mark string) {
		if r.Origin.Index > 0 {
			mark = fmt.Sprintf("/%d%s", r.Origin.Index, mark)
		}
		text := []byte(r.Value.Payload())
		if r.Value.Kind() != value.KindRaw {
			var err error
			text, err = jsonvalue.Append(nil, r.Value)
			must(t, err)
		}
		lines = append(lines, fmt.Sprintf("%d%s %s", r.Origin.Position, mark, text))
	}
	for _, r := range out.Records {
		add(r, "")
	}
	for _, reject := range out.Rejected {
		add(reject.Record, "!")
	}
	return lines
}
