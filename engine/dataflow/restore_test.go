package dataflow

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/engine"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

func ledgerWith(traits engine.SinkTraits) *ledgerSink {
	target := newLedger()
	target.traits = traits
	return target
}

func TestEditsSkipNothingInSilence(t *testing.T) {
	in, count, out := source("in", listOf("insert 1 0")), operator("count", counting, "in"), sink("out", newLedger(), "count")
	moved := sink("out", ledgerWith(engine.SinkTraits{Guarantee: engine.ExactlyOnce, Target: "elsewhere"}), "count")
	other := source("other", listOf("insert 2 0"))
	retyped := in
	retyped.Type = "kafka"
	for name, c := range map[string]struct {
		nodes []Node
		// flag is what the message must offer. It is empty if the edit is harmless.
		flag, id string
	}{
		"a new source and operator":  {nodes: []Node{in, other, count, operator("more", passThrough, "count", "other"), sink("out", newLedger(), "more")}},
		"a sink behind a new source": {nodes: []Node{in, other, count, out, sink("new", newLedger(), "other")}},
		"a new sink":                 {[]Node{in, count, out, sink("new", newLedger(), "in")}, "--accept-gap", "new"},
		"a new target":               {[]Node{in, count, moved}, "--accept-gap", "out"},
		"a removed operator":         {[]Node{in, sink("out", newLedger(), "in")}, "--drop-state", "count"},
		"an operator without state":  {[]Node{in, operator("count", passThrough, "in"), out}, "--drop-state", "count"},
		"a renamed source":           {[]Node{other, operator("count", counting, "other"), out}, "--drop-state", "in"},
		"a source of another type":   {[]Node{retyped, count, out}, "--drop-state", "in"},
	} {
		t.Run(name, func(t *testing.T) {
			options := eagerOptions(vfs.NewMemory())
			testkit.Must(t, run(t, options, 2, in, count, out))
			if c.flag != "" {
				wantError(t, run(t, options, 2, c.nodes...), c.flag+" "+c.id)
				agreed := options
				if agreed.AcceptGap = []string{c.id}; c.flag == "--drop-state" {
					agreed.AcceptGap, agreed.DropState = nil, []string{c.id}
				}
				testkit.Must(t, run(t, agreed, 2, c.nodes...))
			}
			testkit.Must(t, run(t, options, 2, c.nodes...))
		})
	}
}

// stopWithStagedOutput leaves a checkpoint with positions, state and staged output, none of it committed.
func stopWithStagedOutput(t *testing.T, options Options) {
	in, target := listOf("insert 1 0\ninsert 2 0\ninsert 1 0"), newLedger()
	in.batchSize = 3
	const commitCall = 4 // after Open, Write and Prepare
	calls := 0
	target.hook = func() error {
		if calls++; calls == commitCall {
			return errCrash
		}
		return nil
	}
	wantError(t, run(t, options, 1, source("in", in), operator("count", counting, "in"), sink("out", target, "count")), "crash")
}

func TestStagedOutputIsNotAbandoned(t *testing.T) {
	options := eagerOptions(vfs.NewMemory())
	stopWithStagedOutput(t, options)
	nodes := []Node{source("in", listOf("")), operator("count", counting, "in")}
	options.AcceptGap = []string{"renamed"}
	wantError(t, run(t, options, 1, append(nodes, sink("renamed", newLedger(), "count"))...), "output that is not committed yet", "--drop-state out")
	relaxed := ledgerWith(engine.SinkTraits{Guarantee: engine.AtLeastOnce})
	wantError(t, run(t, options, 1, append(nodes, sink("out", relaxed, "count"))...), "did not stop cleanly")

	// A stop that comes while the nodes open is no clean one either.
	job := NewJob(NewPlan(append(nodes, sink("out", slowToOpen{newLedger()}, "count")), 1), options)
	job.Drain()
	wantError(t, job.Run(t.Context()), "before everything was committed")
}

type slowToOpen struct{ engine.Sink }

func (slowToOpen) Open(ctx context.Context, _ engine.Task, _ engine.Restored) (engine.Writer, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// The samples were written by stopWithStagedOutput. They must never be rewritten.
func TestRestoresEveryFormat(t *testing.T) {
	for _, sample := range []string{"store-v2"} {
		t.Run(sample, func(t *testing.T) { restoreSample(t, sample) })
	}
}

func restoreSample(t *testing.T, sample string) {
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS("testdata/"+sample)))
	options := eagerOptions(nil)
	options.Store = stores.NewFolder(vfs.Disk{}, dir, 3)
	target := newLedger()
	in := listOf("insert 1 0\ninsert 2 0\ninsert 1 0\ninsert 1 0")
	testkit.Must(t, run(t, options, 3, source("in", in), operator("count", counting, "in"), sink("out", target, "count")))
	wantLines(t, target, "insert 1 1", "insert 2 1", "insert 1 2", "insert 1 3")
}

func TestFallsBackOnlyWhereEverySinkAllows(t *testing.T) {
	dir := t.TempDir()
	options := eagerOptions(nil)
	options.Store = stores.NewFolder(vfs.Disk{}, dir, 3)
	target := newLedger()
	nodes := []Node{source("in", listOf("insert 1")), sink("out", target, "in")}
	testkit.Must(t, run(t, options, 1, nodes...))
	manifests, err := filepath.Glob(filepath.Join(dir, WholeTask, "checkpoint-*"))
	testkit.Must(t, err)
	newest := manifests[len(manifests)-1]
	testkit.Must(t, os.Truncate(newest, 60))

	err = run(t, options, 1, nodes...)
	wantError(t, err, newest+" is damaged", "sink out would repeat records")
	if !errors.Is(err, checkpoint.ErrDamaged) {
		t.Errorf("%v is not ErrDamaged", err)
	}
	target.traits.Rewinds = true
	testkit.Must(t, run(t, options, 1, nodes...))
	wantLines(t, target, "insert 1")
}
