//go:build unix

package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/value"
)

func TestRotationWhileWriting(t *testing.T) {
	for name, rotate := range map[string]func() error{
		"renamed":   func() error { return os.Rename("out", "out.1") },
		"deleted":   func() error { return os.Remove("out") },
		"truncated": func() error { return os.Truncate("out", 0) },
	} {
		t.Run(name, func(t *testing.T) {
			j := newSinkJob(t)
			j.start()
			must(t, j.write("old"))
			must(t, rotate())
			must(t, j.write("kept"))
			j.wantWarning("while the job ran")
			j.checkpoint()
			must(t, j.write("later"))
			j.stop()
			j.start()
			j.stop()
			wantList(t, []string{contentOf(t, "out")}, "kept\n")
		})
	}
}

func TestRotatedFileIsCutBackToo(t *testing.T) {
	for name, rotate := range map[string]func(t *testing.T){
		"renamed": func(t *testing.T) { must(t, os.Rename("out", "out.1")) },
		"copied": func(t *testing.T) {
			put(t, "out.1", contentOf(t, "out"))
			must(t, os.Truncate("out", 0))
		},
	} {
		for _, running := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " while running: ", running), func(t *testing.T) {
				j := newSinkJob(t)
				j.start()
				must(t, j.write("kept"))
				j.checkpoint()
				must(t, j.write("later"))
				if rotate(t); running {
					must(t, j.write("latest"))
				}
				j.stop()
				j.finish("again")
				wantList(t, []string{contentOf(t, "out.1"), contentOf(t, "out")}, "kept\n", "again\n")
			})
		}
	}
}

func TestDeadLettersAreTheirOwnersAlone(t *testing.T) {
	j := newSinkJob(t)
	j.task.GetsLetters = true
	put(t, "out", "")
	must(t, os.Chmod("out", 0o644))
	j.finish("a")
	for _, name := range []string{"out", ".out.streamctl"} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestFullDisk(t *testing.T) {
	j := newSinkJob(t)
	j.path = "/dev/full"
	if _, err := os.Stat(j.path); err != nil {
		t.Skip(err)
	}
	j.start()
	defer j.stop()
	wantError(t, j.write("a"), "cannot write to /dev/full: no space left on device; free some space")
}

func TestStandardOutputByName(t *testing.T) {
	j := newSinkJob(t)
	var stdout strings.Builder
	j.path, j.task.Stdout = "/dev/stdout", &stdout
	j.start()
	must(t, j.write("a"))
	j.stop()
	wantList(t, []string{stdout.String()}, "a\n")
	if got := configtest.Node(t, Sink, "path: /dev/stdout").Traits().Guarantee; got != engine.AtLeastOnce {
		t.Errorf("guarantee = %s", got)
	}
}

func TestNamedPipeNeverHoldsUpAStop(t *testing.T) {
	j := newSinkJob(t)
	must(t, unix.Mkfifo("out", 0o600))
	sink := configtest.Node(t, Sink, "path: out\nformat: value")
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, err := sink.Open(stopped, j.task, engine.Restored{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("opening a pipe with no reader: %v", err)
	}

	pipe, err := os.OpenFile("out", os.O_RDWR, 0)
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	writer, err := sink.Open(ctx, j.task, engine.Restored{})
	must(t, err)
	result := make(chan error)
	go func() {
		result <- writer.Write(ctx, []engine.Record{{Value: value.Raw(strings.Repeat("ab", 1<<20))}}, new(engine.Rejects))
	}()
	start, err := io.ReadAll(io.LimitReader(pipe, 4))
	stop()
	must(t, err)
	wantList(t, []string{string(start)}, "abab")
	wantError(t, <-result, "cannot write to out")
	must(t, errors.Join(writer.Close(), pipe.Close()))
}
