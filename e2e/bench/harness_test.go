//go:build e2e

// Package bench holds the benchmarks that need no server.
package bench

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"streamctl/checkpoint/stores"
	"streamctl/e2e/internal/results"
	"streamctl/engine"
	"streamctl/engine/dataflow"
	"streamctl/formats/deadletter"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

const (
	rounds          = 5
	defaultInterval = 5 * time.Second
)

var must = testkit.Must

// cost is what one run took.
type cost struct{ wall, cpu time.Duration }

func measure(b *testing.B, work func()) cost {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	began, cpuBefore := time.Now(), cpu()
	work()
	return cost{time.Since(began), cpu() - cpuBefore}
}

// alternate lets the contestants take turns, and returns the costs of each, after a round to warm up.
func alternate(b *testing.B, contestants ...func()) [][]cost {
	costs := make([][]cost, len(contestants))
	for round := range rounds + 1 {
		for i, work := range contestants {
			if c := measure(b, work); round > 0 {
				costs[i] = append(costs[i], c)
			}
		}
	}
	return costs
}

// reportMedian reports the median of an odd number of figures, and logs their spread.
func reportMedian(b *testing.B, figures []float64, unit string) {
	b.Helper()
	slices.Sort(figures)
	b.ReportMetric(figures[len(figures)/2], unit)
	b.Logf("%s: %.3f", unit, figures)
}

// newJob keeps its checkpoints in a folder on disk.
func newJob(folder string, interval time.Duration, nodes ...dataflow.Node) *dataflow.Job {
	for i := 1; i < len(nodes); i++ {
		nodes[i].Inputs = []dataflow.Input{{Node: nodes[i-1].ID}}
	}
	return dataflow.NewJob(dataflow.NewPlan(nodes, runtime.GOMAXPROCS(0)), dataflow.Options{
		Letter:   deadletter.New,
		Pipeline: "bench", Store: stores.NewFolder(vfs.Disk{}, folder, 3), WorkingDir: folder,
		Interval: interval, Timeout: time.Hour, Log: slog.New(slog.DiscardHandler),
	})
}

// funcSink passes each batch to a function.
type funcSink func([]engine.Record)

func (funcSink) Traits() engine.SinkTraits { return engine.SinkTraits{Guarantee: engine.AtLeastOnce} }
func (funcSink) Close() error              { return nil }

func (s funcSink) Open(context.Context, engine.Task, engine.Restored) (engine.Writer, error) {
	return s, nil
}

func (s funcSink) Write(_ context.Context, batch []engine.Record, _ *engine.Rejects) error {
	s(batch)
	return nil
}

func (funcSink) Prepare(context.Context, engine.Barrier, *engine.Rejects) (engine.Prepared, error) {
	return engine.Prepared{}, nil
}

func runsOf(records int, costs []cost) (runs []results.Run) {
	for _, c := range costs {
		runs = append(runs, results.Run{results.Rate: float64(records) / c.wall.Seconds(), results.CPU: c.cpu.Seconds()})
	}
	return runs
}

// publish writes a workload's results into the manual.
func publish(b *testing.B, w results.Workload) {
	w.Machine = results.Machine()
	b.Log("\n" + results.Markdown(w))
	must(b, results.Publish("../../docs", w))
}
