//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"streamctl/e2e/internal/results"
)

const (
	growthFactor = 10
	// The peak depends on where garbage collections fall. It differs by a tenth between runs on one input,
	// and a longer run has more chances of a high one.
	growthMostTime, growthMostMemory = 11, 1.2
)

// A growthPair is a source and a sink.
type growthPair struct {
	// id names the sub-benchmark. name and settings are Markdown.
	id, name, settings string
	// small is the smaller number of records. It must fill the job's bounded buffers.
	small int
	// start starts the servers, which end with b.
	start func(b *testing.B) growthInput
}

// A growthInput makes an input of n records, and returns what runs a job on it and checks the sink.
// It may extend its last input, since n only rises.
type growthInput func(n int) (run func() results.Run)

// BenchmarkGrowth runs each source and each sink on one input, and on ten times as much.
func BenchmarkGrowth(b *testing.B) {
	w := results.Workload{
		Title: "Ten times the input", Order: 90,
		Description: fmt.Sprintf("Each job runs with `--once` and default settings, from the start of its process to its exit, and its output is then checked. "+
			"The first three figures are those of the larger input, and each growth divides one by that of the smaller. The smaller input is sized to fill the bounded buffers, unless noted. "+
			"Memory counts as not growing below %g×: the peak depends on where garbage collections fall, and a longer run has more chances of a high one.", growthMostMemory),
		Targets: []results.Goal{
			{Measure: results.TimeGrowth, Under: growthMostTime, Each: true}, {Measure: results.MemoryGrowth, Under: growthMostMemory, Each: true},
		},
	}
	for _, pair := range growthPairs {
		b.Run(pair.id, func(b *testing.B) { w.Contenders = append(w.Contenders, pair.measure(b)) })
	}
	if len(w.Contenders) > 0 {
		report(b, w, len(w.Contenders) == len(growthPairs))
	}
}

func (pair growthPair) measure(b *testing.B) results.Contender {
	input, n := pair.start(b), benchSize(pair.small)
	c := results.Contender{Name: pair.name, Settings: fmt.Sprintf("%s and %s %s", grouped(n), grouped(growthFactor*n), pair.settings)}
	run := input(n)
	run() // Cold servers would slow the smaller input down, and so flatter the growth.
	var smaller []results.Run
	for range *benchRounds {
		smaller = append(smaller, run())
	}
	run = input(growthFactor * n)
	for _, small := range smaller {
		large := run()
		b.Logf("%.2f s, %.2f of CPU and %.0f MiB, then %.2f, %.2f and %.0f",
			small[results.Whole], small[results.CPU], small[results.Memory], large[results.Whole], large[results.CPU], large[results.Memory])
		large[results.TimeGrowth] = large[results.Whole] / small[results.Whole]
		large[results.CPUGrowth] = large[results.CPU] / small[results.CPU]
		large[results.MemoryGrowth] = large[results.Memory] / small[results.Memory]
		c.Runs = append(c.Runs, large)
	}
	return c
}

// growthRun runs a job to its end. It lets check see the job's folder, and then frees the disk of it.
func growthRun(j *job, stdout io.Writer, check func()) results.Run {
	began := time.Now()
	p := j.spawn(stdout, "run", "--once")
	peak := p.peakUntilExit()
	took, state := time.Since(began), p.cmd.ProcessState
	check()
	must(j.t, os.RemoveAll(j.dir))
	return results.Run{results.Whole: took.Seconds(), results.CPU: (state.UserTime() + state.SystemTime()).Seconds(), results.Memory: peak}
}

// A growthTally sums up records in any order, so that millions can be compared without being kept.
type growthTally struct {
	records int
	sum     uint64
	// partial is the start of a line that Write has yet to get the end of.
	partial []byte
}

func (t *growthTally) add(record []byte) {
	t.records++
	t.sum += xxhash.Sum64(record)
}

// Write adds each line as a record.
func (t *growthTally) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		t.partial = append(t.partial, piece...)
		if line, whole := bytes.CutSuffix(t.partial, []byte("\n")); whole {
			t.add(line)
			t.partial = t.partial[:0]
		}
	}
	return len(p), nil
}

func (t *growthTally) want(b *testing.B, want growthTally) {
	b.Helper()
	if t.records != want.records || t.sum != want.sum || len(t.partial) > 0 {
		b.Fatalf("the sink has %d records with the checksum %x and the rest %q, want %d with %x", t.records, t.sum, t.partial, want.records, want.sum)
	}
}
