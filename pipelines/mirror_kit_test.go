package pipelines

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/engine"
	"streamctl/engine/dataflow"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/deadletter"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

// world is a source's changes, a target and a checkpoint store, for pipelines of the real
// operators between a source of type "changes" and a sink of type "target".
type world struct {
	changes []engine.Record
	// read, if set, gives the record that the source emits for a change.
	read func(at int) engine.Record

	// rows is the target, by the text of each key. log has all that it was given.
	rows     map[string]string
	versions map[string]uint64
	log      []string
	// writesLeft, if positive, counts down to a crash.
	writesLeft int

	store checkpoint.Store
}

var errCrash = errors.New("crash")

func newWorld(lines string) *world {
	w := &world{rows: map[string]string{}, versions: map[string]uint64{}, store: stores.NewFolder(vfs.NewMemory(), "store", 100)}
	w.add(lines)
	return w
}

func (w *world) add(lines string) { w.changes = append(w.changes, valuetest.Records(lines)...) }

// chain is a pipeline: the keys of its source and of its sink, and its operators in order.
type chain struct {
	source, sink string
	operators    []string
	parallelism  int
	acceptGap    []string
	// bare leaves out the nodes that the compiler adds, and what the engine stores for the sink, as the first release did.
	bare bool
}

func pipelineOf(source string, operators []string, sink string) string {
	text, last := "sources:\n  "+source+"\noperators:\n", "in"
	for i, operator := range operators {
		id := "op" + strconv.Itoa(i)
		text, last = text+"  "+id+": {inputs: ["+last+"], type: "+operator+"}\n", id
	}
	return text + "sinks:\n  out: {inputs: [" + last + "], " + sink + "}\n"
}

func (w *world) run(t testing.TB, c chain) error {
	t.Helper()
	return dataflow.NewJob(dataflow.NewPlan(w.nodes(t, c), max(c.parallelism, 1)), w.options(c)).Run(context.Background())
}

// options take one checkpoint after another.
func (w *world) options(c chain) dataflow.Options {
	return dataflow.Options{Letter: deadletter.New, Pipeline: "test", Store: w.store, Interval: time.Nanosecond, Timeout: time.Hour, AcceptGap: c.acceptGap, Log: slog.New(slog.DiscardHandler)}
}

func (w *world) nodes(t testing.TB, c chain) []dataflow.Node {
	t.Helper()
	text := pipelineOf("in: {type: changes, "+c.source+"}", c.operators, "type: target, "+c.sink)
	p, err := Loader{
		Sources: []engine.Type[engine.Source]{{Name: "changes", New: func() engine.Source { return &changeSource{world: w} }}},
		Sinks:   []engine.Type[engine.Sink]{{Name: "target", New: func() engine.Sink { return &target{world: w, plain: c.bare} }}},
	}.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	nodes := p.Admin().Nodes()
	if c.bare {
		nodes = slices.DeleteFunc(nodes, func(n dataflow.Node) bool { return n.Added })
		for i := 1; i < len(nodes); i++ {
			nodes[i].Inputs = []dataflow.Input{{Node: nodes[i-1].ID}}
		}
	}
	return nodes
}

// goBack gives a node the state that it had before run.
func (w *world) goBack(t *testing.T, node string, run func()) {
	t.Helper()
	edit := func(change func(*checkpoint.Manifest)) {
		lease, err := w.store.Acquire(t.Context(), dataflow.WholeTask)
		testkit.Must(t, err)
		m := *lease.Latest().Manifest
		m.ID++
		change(&m)
		testkit.Must(t, errors.Join(lease.Commit(t.Context(), &m), lease.Close()))
	}
	var earlier checkpoint.Node
	edit(func(m *checkpoint.Manifest) { earlier = m.Nodes[node] })
	run()
	edit(func(m *checkpoint.Manifest) { m.Nodes[node] = earlier })
}

func (w *world) contents() string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(w.rows)) {
		lines = append(lines, key+" "+w.rows[key])
	}
	return strings.Join(lines, "\n")
}

type changeSource struct {
	Gives string `yaml:"gives" default:"upserts"`
	world *world
	next  int
}

func (s *changeSource) Traits() engine.SourceTraits {
	traits := engine.SourceTraits{Emits: engine.Structured, Gives: engine.Events}
	for traits.Gives.String() != s.Gives {
		traits.Gives++
	}
	return traits
}

func (*changeSource) Discover(context.Context, engine.Task) ([]string, error) {
	return []string{"log"}, nil
}
func (s *changeSource) Open(context.Context, engine.Task) (engine.Reader, error) { return s, nil }
func (*changeSource) Close() error                                               { return nil }

func (s *changeSource) Add(_ context.Context, splits []engine.Split) (err error) {
	s.next, err = strconv.Atoi("0" + string(splits[0].Position))
	return err
}

func (s *changeSource) Poll(_ context.Context, out *engine.Output) error {
	if s.next == len(s.world.changes) {
		return io.EOF
	}
	r := s.world.changes[s.next]
	if s.world.read != nil {
		r = s.world.read(s.next)
	}
	s.next++
	r.Origin, r.Version = engine.Origin{Split: "log", Position: uint64(s.next)}, max(r.Version, uint64(s.next))
	out.Emit(&r)
	return nil
}

func (s *changeSource) Snapshot() ([]engine.Split, error) {
	return []engine.Split{{ID: "log", Position: []byte(strconv.Itoa(s.next))}}, nil
}

// target writes ahead of the checkpoint and compares versions, as an index does.
type target struct {
	Key         []string `yaml:"key"`
	OwnKey      bool     `yaml:"own_key"`
	Appends     bool     `yaml:"appends"`
	MergeTables bool     `yaml:"merge_tables"`
	Patches     bool     `yaml:"patches"`
	world       *world
	plain       bool
}

func (s *target) Traits() engine.SinkTraits {
	traits := engine.SinkTraits{Takes: engine.Upserts, Upserts: !s.plain, MergesTables: s.MergeTables, Guarantee: engine.Converges}
	if s.Patches {
		traits.Takes = engine.PartialRows
	} else {
		traits.Refuses = []engine.Op{engine.OpPatch}
	}
	return traits
}

func (s *target) Open(context.Context, engine.Task, engine.Restored) (engine.Writer, error) {
	if s.plain {
		return struct{ engine.Writer }{s}, nil
	}
	return s, nil
}

func (*target) Close() error { return nil }

func (*target) Prepare(context.Context, engine.Barrier, *engine.Rejects) (engine.Prepared, error) {
	return engine.Prepared{}, nil
}

func (s *target) Place(context.Context, *engine.Record) (engine.Place, error) {
	return engine.Place{Name: "the target", Replaces: !s.Appends, Key: s.Key, KeyChosen: !s.OwnKey, AppliesTruncate: true}, nil
}

func (s *target) Write(_ context.Context, batch []engine.Record, _ *engine.Rejects) error {
	w := s.world
	for i := range batch {
		r := &batch[i]
		w.log = append(w.log, valuetest.Line(r))
		switch key := s.keyOf(r); {
		case r.Op == engine.OpTruncate:
			clear(w.rows)
		case r.Version != 0 && r.Version < w.versions[key]:
		case r.Op == engine.OpDelete || r.Value.Missing():
			w.versions[key] = r.Version
			delete(w.rows, key)
		default:
			w.rows[key], w.versions[key] = valuetest.Text(r.Value), r.Version
		}
		if w.writesLeft--; w.writesLeft == 0 {
			return errCrash
		}
	}
	return nil
}

// keyOf spells a key without its types and names.
func (s *target) keyOf(r *engine.Record) string {
	var parts []string
	for _, name := range s.Key {
		if r.Op == engine.OpDelete {
			parts = append(parts, valuetest.Text(r.Key.Get(name)))
		} else {
			parts = append(parts, valuetest.Text(r.Value.Get(name)))
		}
	}
	if s.Key == nil && r.Key.Kind() != value.KindObject {
		parts = append(parts, valuetest.Text(r.Key))
	} else if s.Key == nil {
		for _, member := range r.Key.Fields() {
			parts = append(parts, valuetest.Text(member))
		}
	}
	return strings.ReplaceAll(strings.Join(parts, ","), `"`, "")
}
