package dataflow

import (
	"context"
	"slices"
	"testing"

	"streamctl/engine"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

// capacityWatcher is an operator that notes the largest capacity of its batches.
type capacityWatcher struct {
	funcOperator
	largest int
}

func (w *capacityWatcher) Open(context.Context, engine.Task, engine.State) (engine.Processor, error) {
	return w, nil
}

func (w *capacityWatcher) Process(batch []engine.Record, _ *engine.Output) error {
	w.largest = max(w.largest, cap(batch))
	return nil
}

func TestALargeOutputSliceDoesNotBecomeABatch(t *testing.T) {
	roomy := funcOperator{each: func(r engine.Record, _ engine.State, out *engine.Output) error {
		out.Records = slices.Grow(out.Records, 4*mostAdopted)
		out.Emit(&r)
		return nil
	}}
	// Its second input keeps the watcher off the first one's goroutine.
	watcher := new(capacityWatcher)
	testkit.Must(t, run(t, eagerOptions(vfs.NewMemory()), 1, source("in", listOf("insert 1")), source("other", listOf("insert 2")),
		operator("roomy", roomy, "in"), operator("watcher", watcher, "roomy", "other"), sink("out", newLedger(), "watcher")))
	if watcher.largest == 0 || watcher.largest > mostAdopted {
		t.Errorf("a batch had room for %d records, want at most %d", watcher.largest, mostAdopted)
	}
}
