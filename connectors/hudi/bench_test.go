package hudi

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"streamctl/checkpoint/stores"
	"streamctl/connectors/hudi/huditest"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/vfs"
)

var benchRows = flag.Int("bench.rows", 1_000_000, "how many rows BenchmarkAppend writes")

type order struct {
	ID       int64   `parquet:"id,optional"`
	Customer string  `parquet:"customer,optional"`
	Status   string  `parquet:"status,optional"`
	Amount   float64 `parquet:"amount,optional"`
	Quantity int64   `parquet:"quantity,optional"`
	Note     string  `parquet:"note,optional"`
}

func orders(n int) []value.Value {
	dice := rand.New(rand.NewPCG(1, 2))
	rows := make([]value.Value, n)
	var b value.Builder
	for i := range rows {
		b.BeginObject("")
		b.AddInt64("id", int64(i))
		b.AddString("customer", fmt.Sprintf("customer-%06d", dice.IntN(1e5)))
		b.AddString("status", []string{"new", "paid", "shipped"}[dice.IntN(3)])
		b.Add("amount", value.Double(float64(dice.IntN(1e6))/100))
		b.AddInt64("quantity", dice.Int64N(20))
		b.AddString("note", fmt.Sprintf("reference %016x, leave at door %d", dice.Uint64(), dice.IntN(100)))
		rows[i] = b.Finish()
	}
	return rows
}

const benchBatch = 500

func writePlainParquet(b *testing.B, rows []value.Value) {
	f, err := os.Create(filepath.Join(b.TempDir(), "plain.parquet"))
	must(b, err)
	w := parquet.NewGenericWriter[order](f, parquet.Compression(&parquet.Snappy))
	batch := make([]order, benchBatch)
	for chunk := range slices.Chunk(rows, benchBatch) {
		for i, row := range chunk {
			v := make([]value.Value, 0, 6)
			for _, field := range row.Fields() {
				v = append(v, field)
			}
			batch[i] = order{v[0].Int(), v[1].Text(), v[2].Text(), v[3].Float(), v[4].Int(), v[5].Text()}
		}
		_, err := w.Write(batch[:len(chunk)])
		must(b, err)
	}
	must(b, errors.Join(w.Close(), f.Sync(), f.Close()))
}

// startOnDisk has the table and the checkpoints on the disk.
func startOnDisk(b *testing.B, keys string) *huditest.Process {
	j := huditest.NewJob(b, Sink, fmt.Sprintf("path: %s/orders\n%s", b.TempDir(), keys))
	lease, err := stores.NewFolder(vfs.Disk{}, b.TempDir(), 1).Acquire(b.Context(), "task")
	must(b, err)
	j.Stored.Blobs = lease.Blobs()
	p, err := j.Start(nil)
	must(b, err)
	b.Cleanup(func() { must(b, errors.Join(p.Close(), lease.Close())) })
	return p
}

func commitRows(b *testing.B, p *huditest.Process, rows []value.Value) {
	batch := make([]engine.Record, benchBatch)
	for chunk := range slices.Chunk(rows, benchBatch) {
		for i, row := range chunk {
			batch[i].Value = row
		}
		must(b, p.Add(batch[:len(chunk)]...))
	}
	if must(b, errors.Join(p.Checkpoint(true), p.Checkpoint(true))); len(p.Rejects.Rejected) > 0 {
		b.Fatal(p.Rejects.Rejected[0].Reason)
	}
}

func timed(work func()) float64 {
	runtime.GC()
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

// BenchmarkAppend compares one commit, spool and all, with one Parquet file of the same records. Each gets its best of three.
func BenchmarkAppend(b *testing.B) {
	rows := orders(*benchRows)
	var plain, sink []float64
	for range 3 {
		p := startOnDisk(b, "")
		plain = append(plain, timed(func() { writePlainParquet(b, rows) }))
		sink = append(sink, timed(func() { commitRows(b, p, rows) }))
	}
	b.ReportMetric(slices.Min(plain), "parquet-s")
	b.ReportMetric(slices.Min(sink), "hudi-s")
	b.ReportMetric(slices.Min(sink)/slices.Min(plain), "hudi/parquet")
}

// BenchmarkAge compares the last hundred of 600 commits, upkeep included, with the second hundred.
func BenchmarkAge(b *testing.B) {
	rows := orders(200)
	p := startOnDisk(b, "key: id\npartition_by: status")
	var hundreds []float64
	for range 6 {
		hundreds = append(hundreds, timed(func() {
			for range 100 {
				commitRows(b, p, rows)
			}
		}))
	}
	b.ReportMetric(hundreds[5]*10, "ms/commit")
	b.ReportMetric(hundreds[5]/hundreds[1], "old/young")
}
