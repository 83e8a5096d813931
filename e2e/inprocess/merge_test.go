//go:build e2e

package inprocess

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"streamctl/connectors/generate"
	"streamctl/engine"
	"streamctl/internal/config/configtest"
	"streamctl/internal/dataflow"
	"streamctl/operators/cdcmerge"
	"streamctl/operators/convert"
	"streamctl/operators/keyby"
)

var discard = dataflow.Node{ID: "nowhere", Sink: funcSink(func([]engine.Record) {})}

// BenchmarkMerge runs generate, key_by, cdc_merge and a discarding sink with
// default settings, on one input and then on ten times as much.
func BenchmarkMerge(b *testing.B) {
	const count = 3_000_000
	for _, keys := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			short, small := runMerge(b, count, keys)
			took, large := runMerge(b, 10*count, keys)
			b.ReportMetric(10*count/took.Seconds(), "records/s")
			b.ReportMetric(float64(took)/float64(short), "time-10x/1x")
			b.ReportMetric(slices.Max(large)/(1<<20), "peak-heap-MiB")
			// Not the peaks: the highest of ten times as many samples is higher by chance alone.
			b.ReportMetric(large[len(large)*9/10]/small[len(small)*9/10], "p90-heap-10x/1x")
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

// BenchmarkCoresAndCheckpoints decodes Debezium events from four splits, merges them by key and writes them as JSON.
func BenchmarkCoresAndCheckpoints(b *testing.B) {
	const count, distinct = 1_000_000, 50_000
	messages := events(distinct, false)
	run := func(cores int, interval time.Duration) func() {
		return func() {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
			job := newJob(b.TempDir(), interval,
				dataflow.Node{ID: "events", Source: countingSource{count, 4, func(n int, r *engine.Record) {
					r.Key, r.Value = messages[n%distinct].Key, messages[n%distinct].Value
				}}},
				dataflow.Node{ID: "decode", Operator: configtest.Node(b, convert.Operator, "from: debezium")},
				dataflow.Node{ID: "by_id", Operator: configtest.Node(b, keyby.Operator, "{}")},
				dataflow.Node{ID: "latest", Operator: configtest.Node(b, cdcmerge.Operator, "{}")},
				dataflow.Node{ID: "encode", Operator: configtest.Node(b, convert.Operator, "to: json")},
				discard)
			if must(b, job.Run(b.Context())); job.Status().Read != count || job.Status().Written < distinct {
				b.Fatalf("%+v", job.Status())
			}
		}
	}
	costs := alternate(b, run(1, time.Hour), run(2, time.Hour), run(2, time.Second))
	one, two, eager := median(costs[0]).wall, median(costs[1]).wall, median(costs[2]).wall
	b.ReportMetric(count/two.Seconds(), "records/s")
	b.ReportMetric(float64(one)/float64(two), "two-cores/one")
	b.ReportMetric(float64(two)/float64(eager), "checkpoints-each-second/none")
}
