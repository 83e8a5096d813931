//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// What can befall a target, or the job that knows it.
const (
	droppedWhileStopped = "dropped while stopped"
	droppedWhileRunning = "dropped while running"
	restoredFromCopy    = "restored from an older copy"
	storeLost           = "the store lost"
	fileRenamed         = "the file renamed"
	secondJob           = "a second job of the same name"
)

// TestTargets holds every sink to one rule: after a mishap the target ends right, or the job is refused and leaves it alone.
func TestTargets(t *testing.T) {
	t.Parallel()
	postgres := startPostgres(t)
	table := func(x *mishapTrial) mishapTarget { return x.table(postgres) }
	for _, sink := range []struct {
		name     string
		open     func(*mishapTrial) mishapTarget
		fromFile bool
		// goesOn lists the mishaps for which a refusal would be needless.
		goesOn []string
	}{
		{"synxdb by offsets", table, false, []string{storeLost, fileRenamed}},
		{"synxdb by checkpoints", table, true, nil},
		{"kafka at least once", func(x *mishapTrial) mishapTarget { return x.topic("at_least_once") }, true, []string{storeLost, fileRenamed, secondJob}},
		{"kafka exactly once", func(x *mishapTrial) mishapTarget { return x.topic("exactly_once") }, true, nil},
		{"hudi from a topic", (*mishapTrial).lake, false, []string{storeLost, fileRenamed}},
		{"hudi from a file", (*mishapTrial).lake, true, nil},
		{"file", (*mishapTrial).file, true, []string{droppedWhileStopped, droppedWhileRunning}},
		{"elasticsearch", (*mishapTrial).index, false, []string{storeLost, fileRenamed, secondJob}},
	} {
		for name, mishap := range map[string]func(*mishapTrial){
			droppedWhileStopped: (*mishapTrial).dropWhileStopped, droppedWhileRunning: (*mishapTrial).dropWhileRunning, restoredFromCopy: (*mishapTrial).restoreCopy,
			storeLost: (*mishapTrial).loseStore, fileRenamed: (*mishapTrial).renameFile, secondJob: (*mishapTrial).runNamesake,
		} {
			t.Run(sink.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				x := &mishapTrial{job: newJob(t, ""), broker: startKafkaStandIn(t), fromFile: sink.fromFile, mustGoOn: slices.Contains(sink.goesOn, name)}
				x.broker.createTopic("in", 1, nil)
				x.target = sink.open(x)
				x.rewrite("%s", x.pipeline("value.n >= 0"))
				mishap(x)
			})
		}
	}
}

// mishapTrial is a job that appends numbered records to one target.
type mishapTrial struct {
	*job
	broker             broker
	target             mishapTarget
	fromFile, mustGoOn bool
	// want holds the numbers that belong in the target.
	want []int
	sent int
}

func (x *mishapTrial) pipeline(where string) string {
	source := fmt.Sprintf("type: kafka, topics: in, brokers: %q", x.broker.addr)
	if x.fromFile {
		source = fmt.Sprintf("type: file, follow: true, paths: %q", x.path("in.jsonl"))
	}
	return fmt.Sprintf(`
parallelism: 1
checkpoint: {interval: 50ms}
sources:
  in: {%s}
operators:
  rows: {type: convert, inputs: [in], from: json}
  some: {type: filter, inputs: [rows], where: %q}
sinks:
  out: {inputs: [some], %s}
`, source, where, x.target.keys)
}

func (x *mishapTrial) send(count int) {
	for range count {
		text := fmt.Sprintf(`{"n":%d}`, x.sent)
		if x.want, x.sent = append(x.want, x.sent), x.sent+1; x.fromFile {
			file, err := os.OpenFile(x.path("in.jsonl"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
			must(x.t, err)
			_, err = fmt.Fprintln(file, text)
			must(x.t, err)
			must(x.t, file.Close())
		} else {
			x.broker.send(&kgo.Record{Topic: "in", Value: []byte(text)})
		}
	}
}

func (x *mishapTrial) load(count int) {
	x.send(count)
	x.once()
}

func (x *mishapTrial) held() []int {
	numbers := slices.Sorted(slices.Values(x.target.read()))
	if x.target.repeats {
		return slices.Compact(numbers)
	}
	return numbers
}

func (x *mishapTrial) wantHeld(want []int) {
	x.t.Helper()
	if got := x.held(); !slices.Equal(got, want) {
		x.t.Fatalf("the target holds %v, want %v", got, want)
	}
}

// settle runs a job after a mishap. A refusal must leave the target alone, and last until the user chooses.
func (x *mishapTrial) settle(j *job) {
	x.t.Helper()
	before := x.held()
	p := j.spawn(nil, "run", "--once")
	if <-p.exited; p.cmd.ProcessState.Success() || x.mustGoOn {
		p.wantExit(0)
		x.wantHeld(x.want)
		return
	}
	p.wantExit(1)
	j.wantFailure("sink out", "--accept-gap out")
	x.wantHeld(before)
	j.once("--accept-gap", "out")
	x.send(1)
	j.once()
}

func (x *mishapTrial) drop() {
	if x.target.drop(); x.target.removable {
		x.want = nil
	}
}

func (x *mishapTrial) dropWhileStopped() {
	x.load(5)
	x.drop()
	x.send(1)
	x.settle(x.job)
}

func (x *mishapTrial) dropWhileRunning() {
	x.load(5)
	p := x.start()
	x.drop()
	x.send(1)
	if x.mustGoOn {
		p.await(func() error {
			if got := x.held(); !slices.Equal(got, x.want) {
				return fmt.Errorf("the target holds %v, want %v", got, x.want)
			}
			return nil
		})
		p.drain()
	} else if p.wantExit(1); !strings.Contains(p.stderr.String(), "--accept-gap out") {
		x.t.Error("the job has stopped for another reason")
	}
	x.settle(x.job)
}

func (x *mishapTrial) restoreCopy() {
	x.load(3)
	restore := x.target.backUp()
	x.load(3)
	restore()
	x.send(1)
	x.settle(x.job)
}

func (x *mishapTrial) loseStore() {
	x.load(5)
	must(x.t, os.RemoveAll(x.path(".streamctl")))
	x.send(1)
	x.settle(x.job)
}

func (x *mishapTrial) renameFile() {
	x.load(5)
	x.files = []string{x.path("renamed.yaml")}
	must(x.t, os.Rename(x.path("job.yaml"), x.files[0]))
	x.send(1)
	x.settle(x.job)
}

func (x *mishapTrial) runNamesake() {
	x.rewrite("%s", x.pipeline("value.n >= 3"))
	x.load(6)
	x.settle(newJob(x.t, "%s", x.pipeline("value.n < 3")))
}
