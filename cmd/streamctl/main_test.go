package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"streamctl": main}) }

func TestScripts(t *testing.T) {
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(refusing.Close)
	testscript.Run(t, testscript.Params{
		Setup: func(env *testscript.Env) error {
			env.Setenv("REFUSING_URL", refusing.URL)
			return nil
		},
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits is the script command "exits CODE PROGRAM ARG...".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if want := "exit status " + args[0]; err == nil || err.Error() != want {
		ts.Fatalf("got %v, want %s", err, want)
	}
}

// running is a job whose source never ends.
type running struct {
	*exec.Cmd
	t      *testing.T
	stdout io.ReadCloser
	stderr *bufio.Scanner
}

// startEndless returns once the job has printed. It stalls unless the test goes on reading.
func startEndless(t *testing.T) running {
	t.Helper()
	path := filepath.Join(t.TempDir(), "endless.yaml")
	// With three sinks, even the first batch is more than a pipe holds.
	const pipeline = "sources: {a: {type: generate}}\nsinks: {b: &print {type: print, inputs: a}, c: *print, d: *print}"
	if err := os.WriteFile(path, []byte(pipeline), 0o666); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "streamctl", "run", path)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := stdout.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	return running{cmd, t, stdout, bufio.NewScanner(stderr)}
}

func (r running) signal(s os.Signal) {
	r.t.Helper()
	if err := r.Process.Signal(s); err != nil {
		r.t.Fatal(err)
	}
}

func (r running) awaitLog(text string) {
	r.t.Helper()
	for r.stderr.Scan() {
		if strings.Contains(r.stderr.Text(), text) {
			return
		}
	}
	r.t.Fatalf("standard error ended without %q", text)
}

// awaitExit expects that nothing more is logged.
func (r running) awaitExit(code int) {
	r.t.Helper()
	for r.stderr.Scan() {
		r.t.Errorf("unexpected line: %s", r.stderr.Text())
	}
	if err := r.Wait(); r.ProcessState.ExitCode() != code {
		r.t.Errorf("got %v, want exit code %d", err, code)
	}
}

func TestFirstSignalDrains(t *testing.T) {
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		job := startEndless(t)
		job.signal(s)
		job.awaitLog("a second Ctrl-C or SIGTERM exits at once")
		printed, err := io.ReadAll(job.stdout)
		if err != nil {
			t.Fatal(err)
		}
		job.awaitLog(" written=" + strconv.Itoa(strings.Count(string(printed), "\n")) + " ")
		job.awaitExit(0)
	}
}

func TestSecondSignalEndsAStalledJob(t *testing.T) {
	job := startEndless(t)
	job.signal(os.Interrupt)
	job.awaitLog("stopping")
	job.signal(os.Interrupt)
	job.awaitLog("streamctl: stopped at once")
	job.awaitExit(1)
}

func TestClosedOutputEndsQuietly(t *testing.T) {
	job := startEndless(t)
	job.awaitLog("running")
	if err := job.stdout.Close(); err != nil {
		t.Fatal(err)
	}
	job.awaitExit(0)
}
