package dataflow

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"streamctl/connectors/generate"
	"streamctl/engine"
	"streamctl/internal/config/configtest"
	"streamctl/internal/vfs"
	"streamctl/operators/cdcmerge"
	"streamctl/operators/keyby"
)

type discard struct{}

func (discard) Traits() engine.SinkTraits { return engine.SinkTraits{Guarantee: engine.AtLeastOnce} }
func (discard) Close() error              { return nil }

func (discard) Open(context.Context, engine.Task, engine.Restored) (engine.Writer, error) {
	return discard{}, nil
}

func (discard) Write(context.Context, []engine.Record, *engine.Rejects) error { return nil }

func (discard) Prepare(context.Context, engine.Barrier, *engine.Rejects) (engine.Prepared, error) {
	return engine.Prepared{}, nil
}

// BenchmarkMerge runs generate, key_by, cdc_merge and a discarding sink with
// default settings, on one input and then on ten times as much.
func BenchmarkMerge(b *testing.B) {
	const count = 3_000_000
	for _, keys := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			for b.Loop() {
				_, small := runMerge(b, count, keys)
				took, large := runMerge(b, 10*count, keys)
				b.ReportMetric(10*count/took.Seconds(), "records/s")
				b.ReportMetric(slices.Max(large)/(1<<20), "peak-heap-MiB")
				// Not the peaks: the highest of ten times as many samples is higher by chance alone.
				b.ReportMetric(large[len(large)*9/10]/small[len(small)*9/10], "p90-heap-10x/1x")
			}
		})
	}
}

// runMerge returns the time taken and samples of the heap's size, in rising order.
func runMerge(b *testing.B, count, keys int) (took time.Duration, sizes []float64) {
	options := eagerOptions(vfs.NewMemory())
	options.Interval = 5 * time.Second
	job := NewJob(NewPlan([]Node{
		source("changes", configtest.Node(b, generate.Source, fmt.Sprintf("{count: %d, keys: %d}", count, keys))),
		operator("by_id", configtest.Node(b, keyby.Operator, "{}"), "changes"),
		operator("latest", configtest.Node(b, cdcmerge.Operator, "{}"), "by_id"),
		sink("nowhere", discard{}, "latest"),
	}, runtime.GOMAXPROCS(0)), options)

	runtime.GC()
	began, done := time.Now(), make(chan error)
	go func() { done <- job.Run(b.Context()) }()
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for ticks := time.Tick(5 * time.Millisecond); ; {
		select {
		case <-ticks:
			metrics.Read(heap)
			sizes = append(sizes, float64(heap[0].Value.Uint64()))
		case err := <-done:
			if status := job.Status(); err != nil || status.Read != int64(count) || status.Written < int64(keys)/2 {
				b.Fatalf("%+v, %v", status, err)
			}
			took = time.Since(began)
			slices.Sort(sizes)
			return took, sizes
		}
	}
}
