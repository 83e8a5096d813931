//go:build e2e

package inprocess

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"
	"time"

	"streamctl/e2e/internal/usage"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/config/configtest"
	"streamctl/internal/dataflow"
	"streamctl/operators/cdcmerge"
)

var stateKeys = flag.Int("bench.keys", 10_000_000, "how many keys BenchmarkMaterialize keeps; a multiple of 10,000")

// BenchmarkMaterialize fills a cdc_merge's state with rows of about 130 bytes, in no order, and starts again from
// the checkpoint. It then updates rows, and checks what they were before: a few for each checkpoint, and then at full speed.
// It does so first with a tenth of the keys, where those checkpoints should cost the same.
func BenchmarkMaterialize(b *testing.B) {
	for _, keys := range []int{*stateKeys / 10, *stateKeys} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) { materialize(b, keys) })
	}
}

func materialize(b *testing.B, keys int) {
	const checkpoints, perCheckpoint = 200, 1000
	const paced, unpaced = checkpoints * perCheckpoint, 500_000
	folder := b.TempDir()
	var builder value.Builder
	rows := countingSource{count: keys, splits: 1, fill: func(n int, r *engine.Record) {
		id := int64(uint32(n%keys) * 2654435761)
		builder.BeginObject("")
		builder.AddInt64("id", id)
		builder.AddInt64("written_as", int64(n))
		builder.AddString("email", fmt.Sprintf("customer%d@example.com", id))
		builder.AddString("note", fmt.Sprintf("Leave parcel %x with the neighbours", id*id))
		r.Op, r.Key, r.Value = engine.OpUpdate, value.Int64(id), builder.Finish()
	}}
	run := func(interval time.Duration, sink funcSink) {
		must(b, newJob(folder, interval,
			dataflow.Node{ID: "rows", Source: rows},
			dataflow.Node{ID: "latest", Operator: configtest.Node(b, cdcmerge.Operator, "materialize: true")},
			dataflow.Node{ID: "check", Sink: sink}).Run(b.Context()))
	}
	// update restarts the job for so many updates. It returns the time until the first is at the sink, and from there to the last.
	update := func(updates int, interval time.Duration, afterBatch func()) (restore, work time.Duration) {
		rows.count += updates
		began, remembered := time.Now(), 0
		run(interval, func(batch []engine.Record) {
			if work = time.Since(began); restore == 0 {
				restore = work
			}
			for i := range batch {
				if r := &batch[i]; !r.Before.Missing() && r.Before.Get("written_as").Int() == r.Value.Get("written_as").Int()-int64(keys) {
					remembered++
				}
			}
			afterBatch()
		})
		if remembered != updates {
			b.Fatalf("%d of %d rows were remembered", remembered, updates)
		}
		return restore, work - restore
	}

	debug.FreeOSMemory()
	must(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // This resets the peak.
	filling := measure(b, func() { run(defaultInterval, func([]engine.Record) {}) })
	blobs := blobSizes{}
	stored := blobs.look(b, folder)
	b.ReportMetric(float64(keys)/filling.wall.Seconds(), "new-keys/s")
	b.ReportMetric(float64(filling.cpu.Microseconds())/float64(keys), "cpu-µs/new-key")
	b.ReportMetric(stored, "stored-MiB")

	// A blob outlives the next checkpoint, so a look after each batch misses none.
	rows.waitsAt = func(n int) bool { return n%perCheckpoint == 0 }
	restore, _ := update(paced, 20*time.Millisecond, func() { blobs.look(b, folder) })
	b.ReportMetric(restore.Seconds(), "restore-s")
	b.ReportMetric((blobs.look(b, folder)-stored)/checkpoints, "MiB/checkpoint-of-1000")

	rows.waitsAt = nil
	_, work := update(unpaced, defaultInterval, func() {})
	b.ReportMetric(unpaced/work.Seconds(), "updates/s")
	b.ReportMetric(usage.PeakMiB(os.Getpid()), "peak-MiB")
}

// blobSizes holds each blob that was ever seen in a store.
type blobSizes map[string]int64

// look adds the blobs that are there now, and returns the MiB of all.
func (sizes blobSizes) look(b *testing.B, folder string) (total float64) {
	names, err := filepath.Glob(filepath.Join(folder, dataflow.WholeTask, "blob-*"))
	for _, name := range names {
		if info, statErr := os.Stat(name); statErr == nil {
			sizes[name] = info.Size()
		} else if !errors.Is(statErr, fs.ErrNotExist) {
			err = statErr
		}
	}
	if err != nil {
		b.Error(err)
	}
	for _, size := range sizes {
		total += float64(size) / (1 << 20)
	}
	return total
}
