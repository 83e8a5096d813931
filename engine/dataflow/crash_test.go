package dataflow

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/value"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
	"streamctl/operators/cdcmerge"
	"streamctl/operators/keyby"
)

// scenario is a random graph. Every operator is followed by one that adds its
// id to the records' schema, so that each path through the graph has tables of its own.
type scenario struct {
	nodes   []Node
	sources []*listSource
	sinks   [][]string // the inputs of each; the last reads every errors output
}

func drawScenario(t *testing.T, rt *rapid.T) *scenario {
	s := new(scenario)
	var outputs, rejecting []string
	for i := range rapid.IntRange(1, 2).Draw(rt, "sources") {
		id := fmt.Sprint("source", i)
		s.sources = append(s.sources, drawSource(rt, id))
		s.nodes, outputs = append(s.nodes, source(id, s.sources[i])), append(outputs, id)
	}
	drawInputs := func() []string {
		return rapid.SliceOfNDistinct(rapid.SampledFrom(outputs), 1, min(2, len(outputs)), rapid.ID).Draw(rt, "inputs")
	}
	kinds := map[string]engine.Operator{
		"count": counting,
		"keyby": configtest.Node(t, keyby.Operator, `{}`),
		"merge": configtest.Node(t, cdcmerge.Operator, `{materialize: true, max_records: 5, max_wait: 1ms}`),
		"picky": funcOperator{each: func(r engine.Record, _ engine.State, out *engine.Output) error {
			if r.Origin.Position%7 == 0 && !merged(&r) && !r.Op.IsFence() {
				out.Reject(&r, errors.New("a multiple of seven"))
			} else {
				out.Emit(&r)
			}
			return nil
		}},
	}
	for i := range rapid.IntRange(0, 4).Draw(rt, "operators") {
		kind := rapid.SampledFrom(slices.Sorted(maps.Keys(kinds))).Draw(rt, "kind")
		id := fmt.Sprint(kind, i)
		tag := funcOperator{each: func(r engine.Record, _ engine.State, out *engine.Output) error {
			out.Emit(&r).Table.Schema += "/" + id
			return nil
		}}
		s.nodes = append(s.nodes, operator(id, kinds[kind], drawInputs()...), operator(id+"-tag", tag, id))
		outputs, rejecting = append(outputs, id+"-tag"), append(rejecting, id+".errors")
	}
	s.sinks = [][]string{outputs[len(outputs)-1:], drawInputs(), append(rejecting, "sink0.errors", "sink1.errors")}
	return s
}

func drawSource(rt *rapid.T, id string) *listSource {
	s := &listSource{splits: map[string][]engine.Record{}, traits: engine.SourceTraits{Parallel: rapid.Bool().Draw(rt, "parallel")}}
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(rt, "data"), 0))
	for split := range rapid.IntRange(1, 3).Draw(rt, "splits") {
		name := fmt.Sprint(id, "-", split)
		s.splits[name] = nil
		for position := range uint64(random.IntN(80)) {
			r := engine.Record{
				Op: engine.OpUpdate, Table: engine.Table{Name: name}, Key: value.Int64(random.Int64N(8)), Value: value.Int64(int64(position)),
				Origin: engine.Origin{Split: name, Position: position},
			}
			switch random.IntN(20) {
			case 0:
				r.Op, r.Key = engine.OpTruncate, value.Value{}
			case 1, 2:
				r.Op, r.Value = engine.OpDelete, value.Value{}
			case 3, 4, 5:
				r.Op, r.Key = engine.OpAppend, value.Value{}
			}
			s.splits[name] = append(s.splits[name], r)
		}
	}
	return s
}

func (s *scenario) newTargets() []*ledgerSink {
	targets := make([]*ledgerSink, len(s.sinks))
	for i := range targets {
		targets[i] = newLedger()
		targets[i].picky = i < len(targets)-1
	}
	return targets
}

func (s *scenario) plan(targets []*ledgerSink, parallelism, batchSize int, faults hook) *Plan {
	for _, source := range s.sources {
		source.batchSize, source.hook = batchSize, faults
	}
	nodes := slices.Clone(s.nodes)
	for i, target := range targets {
		target.hook = faults
		nodes = append(nodes, sink(fmt.Sprint("sink", i), target, s.sinks[i]...))
	}
	return NewPlan(nodes, parallelism)
}

// fuse blows after a number of steps anywhere in a job. Nothing has any effect from then on.
type fuse struct {
	mu    sync.Mutex
	steps int
	blow  func()
}

var errCrash = errors.New("crash")

func (f *fuse) step() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.steps--; f.steps == 0 {
		f.blow()
	}
	if f.steps <= 0 {
		return errCrash
	}
	return nil
}

func TestCrashesChangeNothing(t *testing.T) {
	crashes := 0
	testkit.Check(t, func(rt *rapid.T) {
		s := drawScenario(t, rt)
		want, options := s.newTargets(), eagerOptions(vfs.NewMemory())
		options.Interval = time.Hour
		if err := NewJob(s.plan(want, 1, 100, nil), options).Run(t.Context()); err != nil {
			rt.Fatal(err)
		}

		got, disk := s.newTargets(), vfs.NewMemory()
		for _, steps := range append(rapid.SliceOfN(rapid.IntRange(1, 120), 3, 8).Draw(rt, "crashes"), 1<<30) {
			f, survivor := &fuse{steps: steps, blow: func() {}}, disk
			if rapid.Bool().Draw(rt, "power loss") {
				random := rand.New(rand.NewPCG(rapid.Uint64().Draw(rt, "lost"), 0))
				f.blow = func() { survivor = disk.AfterPowerLoss(random) }
			}
			for _, target := range got {
				// A sink may go from one Writer to several, as with an upgrade, but not back.
				target.traits.Writers = rapid.IntRange(min(target.traits.Writers, 1), 4).Draw(rt, "writers")
			}
			plan := s.plan(got, rapid.IntRange(1, 4).Draw(rt, "parallelism"), rapid.IntRange(1, 9).Draw(rt, "batch size"), f.step)
			if err := NewJob(plan, eagerOptions(vfs.Faulty{FS: disk, Before: f.step})).Run(t.Context()); errors.Is(err, errCrash) {
				crashes++
			} else if err != nil {
				rt.Fatal(err)
			}
			disk = survivor
		}
		for i := range want {
			gotLanes, wantLanes := lanes(got[i].rows), lanes(want[i].rows)
			if !maps.EqualFunc(gotLanes, wantLanes, slices.Equal) {
				rt.Fatalf("sink %d holds\n%q, want\n%q", i, gotLanes, wantLanes)
			}
		}
	})
	t.Logf("%d crashes", crashes)
}

// lanes groups rows by what must stay in order: the table, the truncates that
// the row came after, and the key. After a merge only a key's last row counts.
func lanes(rows []row) map[string][]string {
	grouped, truncates := map[string][]string{}, map[engine.Table]int{}
	for _, r := range rows {
		words := append(strings.Fields(r.Line), "-", "-")
		lane := fmt.Sprintf("%s after %d truncates, key %s", r.Table, truncates[r.Table], words[1])
		switch {
		case strings.HasSuffix(r.Table.Name, ".errors"):
			grouped[lane] = append(grouped[lane], r.Line)
			slices.Sort(grouped[lane]) // They come from many subtasks, in no set order.
		case strings.Contains(r.Table.Schema, "merge") && words[1] != "-":
			grouped[lane] = []string{words[2]}
		default:
			grouped[lane] = append(grouped[lane], r.Line)
		}
		if words[0] == "truncate" {
			truncates[r.Table]++
		}
	}
	return grouped
}
