//go:build e2e

package bench

import (
	"context"
	"testing"

	"github.com/reugn/go-streams/extension"
	"github.com/reugn/go-streams/flow"

	"streamctl/e2e/internal/results"
	"streamctl/engine"
	"streamctl/engine/dataflow"
	"streamctl/engine/value"
)

// The three stages, which both contestants run.
func triple(n int64) int64 { return 3 * n }
func isKept(n int64) bool  { return n%10 != 0 }
func addOne(n int64) int64 { return n + 1 }

// stage is an operator that maps or filters the integer in each record.
type stage struct {
	change func(int64) int64
	keep   func(int64) bool
}

func (stage) Traits() engine.OperatorTraits { return engine.OperatorTraits{} }
func (stage) Flush(*engine.Output) error    { return nil }

func (s stage) Open(context.Context, engine.Task, engine.State) (engine.Processor, error) {
	return s, nil
}

func (s stage) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		switch n := batch[i].Value.Int(); {
		case s.change != nil:
			out.Emit(&batch[i]).Value = value.Int64(s.change(n))
		case s.keep(n):
			out.Emit(&batch[i])
		}
	}
	return nil
}

func BenchmarkThreeStages(b *testing.B) {
	const count = 1_000_000
	var want int64
	for n := range int64(count) {
		if isKept(triple(n)) {
			want += addOne(triple(n))
		}
	}
	check := func(sum int64) {
		if sum != want {
			b.Fatalf("the sum is %d, want %d", sum, want)
		}
	}
	ours := func() {
		var sum int64
		must(b, newJob(b.TempDir(), defaultInterval,
			dataflow.Node{ID: "numbers", Source: countingSource{count: count, splits: 1, fill: func(n int, r *engine.Record) { r.Value = value.Int64(int64(n)) }}},
			dataflow.Node{ID: "triple", Operator: stage{change: triple}},
			dataflow.Node{ID: "keep", Operator: stage{keep: isKept}},
			dataflow.Node{ID: "add", Operator: stage{change: addOne}},
			dataflow.Node{ID: "sum", Sink: funcSink(func(batch []engine.Record) {
				for i := range batch {
					sum += batch[i].Value.Int()
				}
			})},
		).Run(b.Context()))
		check(sum)
	}
	theirs := func() {
		in, out := make(chan any, 1024), make(chan any, 1024)
		go func() {
			for n := range int64(count) {
				in <- n
			}
			close(in)
		}()
		go extension.NewChanSource(in).Via(flow.NewMap(triple, 1)).Via(flow.NewFilter(isKept, 1)).Via(flow.NewMap(addOne, 1)).To(extension.NewChanSink(out))
		var sum int64
		for element := range out {
			n, _ := element.(int64)
			sum += n
		}
		check(sum)
	}
	costs := alternate(b, ours, theirs)
	publish(b, results.Workload{
		Title: "Three stages in memory", Order: 100,
		Description: "1,000,000 integers go through a map, a filter and a map, which are the same Go functions for both, into a sum.",
		Contenders: []results.Contender{
			{Name: "streamctl", Settings: "defaults, with checkpoints on disk", Runs: runsOf(count, costs[0])},
			{Name: "go-streams", Version: "0.13.0", Settings: "one goroutine a stage, which keeps the order; no checkpoints", Runs: runsOf(count, costs[1])},
		},
		Targets: []results.Goal{{Measure: results.Rate, Peer: "go-streams", Times: 10}},
	})
}
