package dataflow

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

type logSource struct{ *listSource }

func (s logSource) Traits() engine.SourceTraits {
	traits := s.listSource.Traits()
	traits.Log = s
	return traits
}

func (logSource) Generation(_ context.Context, _ engine.Task, split string) (string, error) {
	return "first " + split, nil
}

func (logSource) PositionAt(next uint64) ([]byte, error) {
	return strconv.AppendUint(nil, next, 10), nil
}

// keeperSink has a target that knows a position for every split.
type keeperSink struct {
	*ledgerSink
	next uint64
}

func (s keeperSink) Traits() engine.SinkTraits {
	traits := s.ledgerSink.Traits()
	traits.Positions = placeAt{next: s.next}
	return traits
}

// placeAt is the part of an engine.PositionKeeper that a job uses.
type placeAt struct {
	engine.PositionKeeper
	next uint64
}

func (s placeAt) Positions(ctx context.Context, task engine.Task, source string, splits []string) (map[string]uint64, error) {
	generation, err := task.Generation(ctx, source, splits[0])
	return map[string]uint64{strings.TrimPrefix(generation, "first "): s.next}, err
}

// funcSink hands its calls to functions.
type funcSink struct {
	open    func(engine.Task, engine.Restored)
	write   func([]engine.Record)
	prepare func() engine.Prepared
	traits  engine.SinkTraits
}

func (s funcSink) Traits() engine.SinkTraits { return s.traits }
func (funcSink) Close() error                { return nil }

func (s funcSink) Open(_ context.Context, task engine.Task, from engine.Restored) (engine.Writer, error) {
	if s.open != nil {
		s.open(task, from)
	}
	return s, nil
}

func (s funcSink) Write(_ context.Context, batch []engine.Record, _ *engine.Rejects) error {
	if s.write != nil {
		s.write(batch)
	}
	return nil
}

func (s funcSink) Prepare(context.Context, engine.Barrier, *engine.Rejects) (prepared engine.Prepared, _ error) {
	if s.prepare != nil {
		prepared = s.prepare()
	}
	return prepared, nil
}

func TestWhichSinksAreRepeatable(t *testing.T) {
	pointwise := funcOperator{traits: engine.OperatorTraits{Pointwise: true}}
	shuffle := funcOperator{traits: engine.OperatorTraits{Pointwise: true, Shuffles: true}}
	nodes := []Node{
		source("log", logSource{listOf("")}), source("log2", logSource{listOf("")}), source("list", listOf("")),
		operator("point", pointwise, "log"), operator("window", passThrough, "log"),
		operator("shuffle", shuffle, "log"), operator("shuffled", pointwise, "shuffle"),
	}
	for from, want := range map[string]bool{
		"log": true, "point": true, "point log2": true, "shuffle": true,
		"list": false, "window": false, "shuffled": false, "point log": false, "point.errors": false, "log list": false,
	} {
		for _, parallelism := range []int{1, 3} {
			plan := NewPlan(append(slices.Clone(nodes), sink("out", keeperSink{newLedger(), 0}, strings.Fields(from)...), sink("plain", newLedger(), "log")), parallelism)
			if plan.Step("plain").Repeatable() {
				t.Error("a sink that keeps no positions is told that it is repeatable")
			}
			if got := plan.Step("out").Repeatable(); got != want {
				t.Errorf("behind %s at parallelism %d: %t, want %t", from, parallelism, got, want)
			}
		}
	}
}

func TestOnlyASoleDestinationPlacesANewSource(t *testing.T) {
	in := source("in", logSource{listOf("insert 1 0\ninsert 2 0\ninsert 3 0")})
	options, alone := eagerOptions(vfs.NewMemory()), keeperSink{newLedger(), 2}
	testkit.Must(t, run(t, options, 1, in, sink("out", alone, "in"), sink("dead", newLedger(), "in.errors")))
	if got := len(alone.lines()); got != 1 {
		t.Errorf("got %d records, want the last one", got)
	}
	alone.next = 0
	testkit.Must(t, run(t, options, 1, in, sink("out", alone, "in")))
	if got := len(alone.lines()); got != 1 {
		t.Errorf("got %d records: the target overruled the checkpoint", got)
	}

	other := newLedger()
	testkit.Must(t, run(t, eagerOptions(vfs.NewMemory()), 1, in, sink("out", keeperSink{newLedger(), 2}, "in"), sink("other", other, "in")))
	if got := len(other.lines()); got != 3 {
		t.Errorf("the second sink got %d records, want all 3", got)
	}
}

func TestOnePositionArrivesInOneWrite(t *testing.T) {
	large := engine.Record{Value: value.String(strings.Repeat("x", batchBytes))}
	in := &listSource{splits: map[string][]engine.Record{"only": slices.Repeat([]engine.Record{large}, 4)}, batchSize: 4, traits: engine.SourceTraits{Parallel: true}}
	var sizes []int
	out := funcSink{write: func(batch []engine.Record) { sizes = append(sizes, len(batch)) }}
	out.traits.Positions = placeAt{}
	testkit.Must(t, run(t, eagerOptions(vfs.NewMemory()), 2, source("in", logSource{in}), sink("out", out, "in")))
	if !slices.Equal(sizes, []int{4}) {
		t.Errorf("the batches held %v records, want one of 4", sizes)
	}
}

func TestASinkMayAskForACheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := listOf("insert 1 0")
		in.endless = true
		var task engine.Task
		out := funcSink{open: func(given engine.Task, _ engine.Restored) { task = given }}
		job, wait := background(t, eagerOptions(vfs.NewMemory()), 1, source("in", in), sink("out", out, "in"))
		before := job.Status().CheckpointID
		task.RequestCheckpoint()
		synctest.Wait()
		if got := job.Status().CheckpointID; got != before+1 {
			t.Errorf("at checkpoint %d, want %d", got, before+1)
		}
		job.Drain()
		testkit.Must(t, wait())
	})
}

func TestHeldBlobsOutliveTheirCheckpoint(t *testing.T) {
	var held []checkpoint.Blob
	opens := 0
	out := funcSink{prepare: func() engine.Prepared { return engine.Prepared{Held: held} }}
	out.open = func(_ engine.Task, from engine.Restored) {
		if opens++; opens == 1 {
			w, err := from.Blobs.Create(t.Context())
			testkit.Must(t, err)
			blob, err := w.Seal()
			testkit.Must(t, err)
			held = append(held, blob)
			return
		}
		r, err := from.Blobs.Open(t.Context(), from.Held[0])
		testkit.Must(t, err)
		testkit.Must(t, r.Close())
	}
	options, in := eagerOptions(vfs.NewMemory()), source("in", listOf("insert 1 0"))
	for range 4 {
		testkit.Must(t, run(t, options, 1, in, sink("out", out, "in")))
	}
	wantError(t, run(t, options, 1, in, sink("renamed", out, "in")), "output that is not committed yet")
}
