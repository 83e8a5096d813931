//go:build e2e

package inprocess

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/config/configtest"
	"streamctl/internal/dataflow"
	"streamctl/operators/cdcmerge"
)

var stateKeys = flag.Int("bench.keys", 10_000_000, "how many keys BenchmarkMaterialize keeps")

// BenchmarkMaterialize fills a cdc_merge's state with rows of about 130 bytes, in no order. It then
// starts again from the checkpoint, updates a thousand of them, and checks what they were before.
func BenchmarkMaterialize(b *testing.B) {
	const updates = 1000
	keys, folder := *stateKeys, b.TempDir()
	var builder value.Builder
	fill := func(n int, r *engine.Record) {
		id := int64(uint32(n%keys) * 2654435761)
		builder.BeginObject("")
		builder.AddInt64("id", id)
		builder.AddInt64("written_as", int64(n))
		builder.AddString("email", fmt.Sprintf("customer%d@example.com", id))
		builder.AddString("note", fmt.Sprintf("Leave parcel %x with the neighbours", id*id))
		r.Op, r.Key, r.Value = engine.OpUpdate, value.Int64(id), builder.Finish()
	}
	var remembered int
	run := func(count int) {
		must(b, newJob(folder, defaultInterval,
			dataflow.Node{ID: "rows", Source: countingSource{count, 1, fill}},
			dataflow.Node{ID: "latest", Operator: configtest.Node(b, cdcmerge.Operator, "materialize: true")},
			dataflow.Node{ID: "check", Sink: funcSink(func(batch []engine.Record) {
				for i := range batch {
					if r := &batch[i]; !r.Before.Missing() && r.Before.Get("written_as").Int() == r.Value.Get("written_as").Int()-int64(keys) {
						remembered++
					}
				}
			})}).Run(b.Context()))
	}

	debug.FreeOSMemory()
	must(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // This resets the peak.
	filling := measure(b, func() { run(keys) })
	stored := bytesSince(b, folder, time.Time{})
	began := time.Now()
	restoring := measure(b, func() { run(keys + updates) })
	if remembered != updates {
		b.Fatalf("%d of %d rows were remembered", remembered, updates)
	}
	b.ReportMetric(float64(keys)/filling.wall.Seconds(), "new-keys/s")
	b.ReportMetric(restoring.wall.Seconds(), "restore-s")
	b.ReportMetric(stored/(1<<20), "stored-MiB")
	b.ReportMetric(bytesSince(b, folder, began)/(1<<20), "checkpoint-of-updates-MiB")
	b.ReportMetric(peakMiB(b), "peak-MiB")
}

// bytesSince returns the size of the blobs in a store that were written after a time.
func bytesSince(b *testing.B, folder string, since time.Time) (size float64) {
	blobs, err := filepath.Glob(filepath.Join(folder, dataflow.WholeTask, "blob-*"))
	must(b, err)
	for _, blob := range blobs {
		info, err := os.Stat(blob)
		if must(b, err); info.ModTime().After(since) {
			size += float64(info.Size())
		}
	}
	return size
}

func peakMiB(b *testing.B) float64 {
	status, err := os.ReadFile("/proc/self/status")
	must(b, err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	must(b, err)
	return float64(kibibytes) / 1024
}
