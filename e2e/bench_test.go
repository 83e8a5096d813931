//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"streamctl/e2e/internal/orders"
	"streamctl/e2e/internal/results"
	"streamctl/e2e/internal/servers"
	"streamctl/e2e/internal/usage"
)

var (
	benchScale    = flag.Float64("bench.scale", 1, "share of each workload's full size; other results than those of 1 are only printed")
	benchRounds   = flag.Int("bench.rounds", results.LeastRounds, "how many times each contender is measured")
	benchProfiles = flag.String("bench.profiles", "", "run streamctl alone, and save its CPU profiles and metrics in this folder")
)

// benchSize scales a number of changes, to whole blocks.
func benchSize(full int) int {
	return max(1, int(float64(full)**benchScale)/orders.Block) * orders.Block
}

// grouped writes n with commas between its thousands.
func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// An entrant is a contender, and how to measure it once.
type entrant struct {
	name, version, settings string
	// run may stop early if it is a rehearsal, whose result does not count.
	run func(rehearsal bool) results.Run
}

// compare has the entrants, of which streamctl is the first, take turns. It prints the results, and publishes those of a full run.
// With rehearse they first take a turn that does not count.
func compare(b *testing.B, w results.Workload, rehearse bool, entrants ...entrant) {
	if *benchProfiles != "" {
		entrants, rehearse = entrants[:1], false
	}
	for _, e := range entrants {
		w.Contenders = append(w.Contenders, results.Contender{Name: e.name, Version: e.version, Settings: e.settings})
		if rehearse {
			e.run(true)
		}
	}
	for range *benchRounds {
		for i, e := range entrants {
			w.Contenders[i].Runs = append(w.Contenders[i].Runs, e.run(false))
		}
	}
	report(b, w, true)
}

// report prints a workload's results, and publishes them if it is complete and had its full size.
func report(b *testing.B, w results.Workload, complete bool) {
	w.Machine = results.Machine()
	fmt.Printf("\n%s\n", results.Markdown(w))
	if complete && *benchScale == 1 && *benchRounds >= results.LeastRounds && *benchProfiles == "" {
		must(b, results.Publish("../docs", w))
	}
}

// streamctlCommand prepares a run of a pipeline, with no checkpoint to start from.
func streamctlCommand(b *testing.B, format string, args ...any) program {
	j := newJob(b, format, args...)
	cmd := exec.CommandContext(b.Context(), binary, "run", j.path("job.yaml"))
	if *benchProfiles != "" {
		cmd.Args = append(cmd.Args, "--http", "0", "--pprof")
	}
	return program{cmd: cmd, ready: "running", job: j}
}

// peerJVM replaces the quick-start options of the tests' JVMs with the compilers and the collector of a production one.
func peerJVM(heap string) []string {
	return []string{"-XX:TieredStopAtLevel=4", "-XX:-UseSerialGC", "-XX:+UseG1GC", "-Xms256m", "-Xmx" + heap}
}

// settingsText writes settings, each as key=value, as Markdown.
func settingsText(settings ...string) string { return "`" + strings.Join(settings, "`, `") + "`" }

// A program is a contender's process.
type program struct {
	cmd *exec.Cmd
	// ready is what it logs when it is about to read.
	ready string
	// warmUp is the share of its input that it gets to compile its code, before its rate counts.
	warmUp float64
	// job is nil unless the program is streamctl.
	job *job
}

// A trial is one run of a contender's process.
type trial struct {
	b *testing.B
	program
	output transcript
	exited chan struct{}
	// covered tells how many changes are at the sink.
	covered func() (int, error)
	began   reading
	// stop ends the process.
	stop func()
}

// A reading is the state of a trial at one moment.
type reading struct {
	at      time.Time
	covered int
	// own is the contender's CPU seconds. others is those of the servers, and of the benchmark, which plays the sink's reader.
	own, others float64
}

func startTrial(b *testing.B, p program, covered func() (int, error)) *trial {
	cmd := p.cmd
	t := &trial{b: b, program: p, covered: covered, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &t.output, &t.output
	t.began = reading{others: readCPU(b).Tree(os.Getpid()), at: time.Now()}
	wait, err := servers.Spawn(cmd)
	must(b, err)
	go func() {
		defer close(t.exited)
		_, _ = fmt.Fprintln(&t.output, "exit:", wait()) // The output is in memory.
	}()
	saved := func() {}
	if *benchProfiles != "" {
		saved = t.profile()
	}
	t.stop = func() {
		saved()
		must(b, cmd.Process.Kill())
		<-t.exited
	}
	return t
}

func readCPU(b *testing.B) usage.CPU {
	cpu, err := usage.ReadCPU()
	must(b, err)
	return cpu
}

// until waits for check to return nil, and gives up at once if the process has exited.
func (t *trial) until(pause time.Duration, check func() error) {
	t.b.Helper()
	ctx, cancel := context.WithTimeout(t.b.Context(), patience)
	defer cancel()
	for err := check(); err != nil; err = check() {
		select {
		case <-time.After(pause):
			continue
		case <-t.exited:
		case <-ctx.Done():
		}
		output := t.output.String()
		fmt.Println(output[max(0, len(output)-6000):])
		t.b.Fatalf("%s: %v", t.cmd.Path, err)
	}
}

// reach waits until so many changes are at the sink.
func (t *trial) reach(changes int) (r reading) {
	t.b.Helper()
	t.until(5*time.Millisecond, func() (err error) {
		r.covered, err = t.covered()
		must(t.b, err)
		if r.covered < changes {
			return fmt.Errorf("%d changes are at the sink, want %d", r.covered, changes)
		}
		return nil
	})
	return t.read(r.covered)
}

func (t *trial) read(covered int) reading {
	at, cpu := time.Now(), readCPU(t.b)
	own := cpu.Tree(t.cmd.Process.Pid)
	return reading{at, covered, own, cpu.Tree(os.Getpid()) - own}
}

// finish waits until the sink's content is right, and stops the process. It returns what was used between two readings.
func (t *trial) finish(from, to reading, check func() error) results.Run {
	t.b.Helper()
	run := results.Run{results.CPU: to.own - from.own, results.ServerCPU: to.others - from.others, results.Memory: usage.PeakMiB(t.cmd.Process.Pid)}
	t.until(time.Second, check)
	t.stop()
	return run
}

func (r reading) secondsSince(earlier reading) float64 { return r.at.Sub(earlier.at).Seconds() }

func (r reading) rateSince(earlier reading) float64 {
	return float64(r.covered-earlier.covered) / r.secondsSince(earlier)
}

// peakMiB returns the most memory that the process has had resident, or zero once it has ended. It needs Linux.
func (p *process) peakMiB() float64 { return usage.PeakMiB(p.cmd.Process.Pid) }
