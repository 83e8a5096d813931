package dataflow

import (
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
)

func TestAnExchangeAllocatesNothingPerRecord(t *testing.T) {
	records := make([]engine.Record, 2000)
	for i := range records {
		records[i].Key = value.Int64(int64(i))
	}
	workers := []*worker{newWorker(nil), newWorker(nil)}
	e := &exchange{filling: make([]*batch, len(workers))}
	for _, w := range workers {
		e.channels = append(e.channels, w.newChannel(0, nil))
	}
	allocations := testing.AllocsPerRun(20, func() {
		if err := e.push(t.Context(), records, 0); err != nil {
			t.Fatal(err)
		}
		arrived := 0
		for _, w := range workers {
			for m, from := w.inbox.poll(); from != nil; m, from = w.inbox.poll() {
				arrived += len(m.batch.records)
				m.batch.release()
			}
		}
		if arrived != len(records) {
			t.Fatalf("%d records have arrived", arrived)
		}
	})
	// Some go to each batch, and more under the race detector, which drops a part of what is pooled.
	if allocations > 50 {
		t.Errorf("routing %d records allocates %v times", len(records), allocations)
	}
}
