//go:build e2e

package bench

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"streamctl/connectors/generate"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/dataflow"
	"streamctl/operators/cdcmerge"
	"streamctl/operators/keyby"
)

var discard = dataflow.Node{ID: "nowhere", Sink: funcSink(func([]engine.Record) {})}

// BenchmarkMerge runs generate, key_by, cdc_merge and a discarding sink with
// default settings, in turn on one input and on ten times as much.
func BenchmarkMerge(b *testing.B) {
	const count, turns = 2_000_000, 3
	for _, keys := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			runMerge(b, count, keys) // To warm up.
			var rates, times, peaks, heaps []float64
			for range turns {
				short, small := runMerge(b, count, keys)
				took, large := runMerge(b, 10*count, keys)
				rates, times = append(rates, 10*count/took.Seconds()), append(times, float64(took)/float64(short))
				// Not the ratio of the peaks: the highest of ten times as many samples is higher by chance alone.
				peaks, heaps = append(peaks, slices.Max(large)/(1<<20)), append(heaps, large[len(large)*9/10]/small[len(small)*9/10])
			}
			reportMedian(b, rates, "records/s")
			reportMedian(b, times, "time-10x/1x")
			reportMedian(b, peaks, "peak-heap-MiB")
			reportMedian(b, heaps, "p90-heap-10x/1x")
		})
	}
}

// runMerge returns the time taken and samples of the heap's size, in rising order.
func runMerge(b *testing.B, count, keys int) (took time.Duration, sizes []float64) {
	job := newJob(b.TempDir(), defaultInterval,
		dataflow.Node{ID: "changes", Source: configtest.Node(b, generate.Source, fmt.Sprintf("{count: %d, keys: %d}", count, keys))},
		dataflow.Node{ID: "by_id", Operator: configtest.Node(b, keyby.Operator, "{}")},
		dataflow.Node{ID: "latest", Operator: configtest.Node(b, cdcmerge.Operator, "{}")},
		discard)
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
