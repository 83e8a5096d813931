package dataflow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/deadletter"
	"streamctl/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// hook is called at each point where a test may inject a fault. A nil hook injects none.
type hook func() error

func (h hook) call() error {
	if h == nil {
		return nil
	}
	return h()
}

// listSource repeatable fixed records. A position is the number already emitted.
type listSource struct {
	splits    map[string][]engine.Record
	batchSize int
	traits    engine.SourceTraits
	// endless keeps the readers waiting after the last record.
	endless bool
	hook    hook

	mu      sync.Mutex
	hidden  map[string]bool
	durable map[string]string
}

func (s *listSource) Traits() engine.SourceTraits { return s.traits }

func (s *listSource) Discover(context.Context, engine.Task) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.splits)), func(id string) bool { return s.hidden[id] }), nil
}

func (s *listSource) Open(context.Context, engine.Task) (engine.Reader, error) {
	return &listReader{source: s, next: map[string]int{}}, s.hook.call()
}

type listReader struct {
	source *listSource
	next   map[string]int
}

func (r *listReader) Add(_ context.Context, splits []engine.Split) (err error) {
	for _, split := range splits {
		if r.next[split.ID], err = strconv.Atoi("0" + string(split.Position)); err != nil {
			return err
		}
	}
	return nil
}

func (r *listReader) Poll(ctx context.Context, out *engine.Output) error {
	for id, at := range r.next {
		records := r.source.splits[id]
		r.next[id] = min(at+max(r.source.batchSize, 1), len(records))
		out.Records = append(out.Records, records[at:r.next[id]]...)
	}
	switch {
	case len(out.Records) > 0:
		return r.source.hook.call()
	case r.source.endless:
		<-ctx.Done()
		return ctx.Err()
	default:
		return io.EOF
	}
}

func (r *listReader) Snapshot() (splits []engine.Split, _ error) {
	for id, at := range r.next {
		splits = append(splits, engine.Split{ID: id, Position: []byte(strconv.Itoa(at))})
	}
	return splits, nil
}

func (r *listReader) Durable(_ context.Context, splits []engine.Split) {
	r.source.mu.Lock()
	defer r.source.mu.Unlock()
	if r.source.durable == nil {
		r.source.durable = map[string]string{}
	}
	for _, split := range splits {
		r.source.durable[split.ID] = string(split.Position)
	}
}

func (*listReader) Close() error { return nil }

// funcOperator calls a function for each record.
type funcOperator struct {
	traits engine.OperatorTraits
	each   func(r engine.Record, state engine.State, out *engine.Output) error
	state  engine.State
}

func (o funcOperator) Traits() engine.OperatorTraits { return o.traits }
func (funcOperator) Flush(*engine.Output) error      { return nil }

func (o funcOperator) Open(_ context.Context, _ engine.Task, state engine.State) (engine.Processor, error) {
	o.state = state
	return o, nil
}

func (o funcOperator) Process(batch []engine.Record, out *engine.Output) error {
	for _, r := range batch {
		if err := o.each(r, o.state, out); err != nil {
			return err
		}
	}
	return nil
}

var passThrough = funcOperator{each: func(r engine.Record, _ engine.State, out *engine.Output) error {
	out.Emit(&r)
	return nil
}}

// counting replaces each keyed record's value with the number of records that its key has had.
var counting = funcOperator{
	traits: engine.OperatorTraits{Keyed: true, Stateful: true},
	each: func(r engine.Record, state engine.State, out *engine.Output) error {
		emitted := out.Emit(&r)
		if r.Op == engine.OpTruncate {
			return state.Clear(r.Table)
		}
		if r.Key.Missing() || merged(&r) {
			return nil
		}
		count, err := state.Get(r.Table, r.Key)
		emitted.Value = value.Int64(count.Int() + 1)
		return errors.Join(err, state.Put(r.Table, r.Key, emitted.Value))
	},
}

// merged reports whether a record has passed a cdc_merge, after which only final states repeat from run to run.
func merged(r *engine.Record) bool { return strings.Contains(r.Table.Schema, "merge") }

// row is a record as a target stores it.
type row struct {
	Table    engine.Table
	Line     string
	Position uint64
	// Bad marks a row that the target refuses when it is committed.
	Bad bool
	// Serial counts the rows of a Portion from 1, if the sink has several writers.
	Portion uint64
	Serial  int
}

// ledgerSink is an exactly-once sink in two phases, with its target.
type ledgerSink struct {
	traits engine.SinkTraits
	// picky rejects some records when they are written, and others when they are committed.
	picky bool
	hook  hook

	mu        sync.Mutex
	rows      []row
	lineage   string
	committed uint64 // the barrier of that lineage's last commit
	serials   map[uint64]int
}

func newLedger() *ledgerSink {
	return &ledgerSink{traits: engine.SinkTraits{Guarantee: engine.ExactlyOnce}, serials: map[uint64]int{}}
}

func (s *ledgerSink) Traits() engine.SinkTraits { return s.traits }

func (s *ledgerSink) Open(_ context.Context, task engine.Task, from engine.Restored) (engine.Writer, error) {
	if s.lineage != task.Lineage {
		s.lineage, s.committed = task.Lineage, 0
	}
	w := &ledgerWriter{sink: s, blobs: from.Blobs}
	if s.traits.Writers > 0 {
		return ledgerDispatcher{w}, s.hook.call()
	}
	return w, s.hook.call()
}

func (s *ledgerSink) lines() (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rows {
		lines = append(lines, r.Line)
	}
	return lines
}

type ledgerWriter struct {
	sink   *ledgerSink
	blobs  checkpoint.BlobStore
	staged []row
}

func (w *ledgerWriter) Write(_ context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	for i := range batch {
		r := &batch[i]
		picky := w.sink.picky && !merged(r) && !r.Op.IsFence()
		if picky && r.Origin.Position%11 == 0 {
			rejects.Reject(r, errors.New("refused when written"))
			continue
		}
		w.staged = append(w.staged, row{Table: r.Table, Line: valuetest.Line(r), Position: r.Origin.Position, Bad: picky && r.Origin.Position%13 == 0})
	}
	return w.sink.hook.call()
}

func (w *ledgerWriter) Prepare(ctx context.Context, barrier engine.Barrier, _ *engine.Rejects) (engine.Prepared, error) {
	w.sink.mu.Lock()
	ahead := w.sink.committed >= barrier.ID
	w.sink.mu.Unlock()
	if ahead {
		return engine.Prepared{}, fmt.Errorf("checkpoint %d was committed, and then lost", barrier.ID)
	}
	if len(w.staged) == 0 {
		return engine.Prepared{}, nil
	}
	file, err := w.blobs.Create(ctx)
	if err != nil {
		return engine.Prepared{}, err
	}
	err = json.NewEncoder(file).Encode(w.staged)
	blob, sealErr := file.Seal()
	w.staged = nil
	staged := checkpoint.Committable{Data: fmt.Append(nil, barrier.ID), Blobs: []checkpoint.Blob{blob}}
	return engine.Prepared{Staged: []checkpoint.Committable{staged}}, errors.Join(err, sealErr, w.sink.hook.call())
}

func (w *ledgerWriter) Commit(ctx context.Context, staged checkpoint.Committable, rejects *engine.Rejects) error {
	file, err := w.blobs.Open(ctx, staged.Blobs[0])
	if err != nil {
		return err
	}
	var rows []row
	barrier, err := strconv.ParseUint(string(staged.Data), 10, 64)
	if err := errors.Join(err, json.NewDecoder(file).Decode(&rows), file.Close(), w.sink.hook.call()); err != nil {
		return err
	}
	w.sink.mu.Lock()
	if barrier > w.sink.committed {
		err = w.sink.checkSerials(rows)
	}
	for _, r := range rows {
		if r.Bad {
			rejects.Reject(&engine.Record{Table: r.Table, Value: value.String(r.Line)}, errors.New("refused when committed"))
		} else if barrier > w.sink.committed {
			w.sink.rows = append(w.sink.rows, r)
		}
	}
	w.sink.committed = max(w.sink.committed, barrier)
	w.sink.mu.Unlock()
	if err != nil {
		return err
	}
	return w.sink.hook.call()
}

func (*ledgerWriter) Close() error { return nil }

func inputs(names ...string) (list []Input) {
	for _, name := range names {
		id, rejects := strings.CutSuffix(name, ".errors")
		list = append(list, Input{id, rejects})
	}
	return list
}

func source(id string, s engine.Source) Node { return Node{ID: id, Type: "list", Source: s} }

func operator(id string, o engine.Operator, from ...string) Node {
	return Node{ID: id, Type: "func", Operator: o, Inputs: inputs(from...)}
}

func sink(id string, s engine.Sink, from ...string) Node {
	return Node{ID: id, Type: "ledger", Sink: s, Inputs: inputs(from...)}
}

// listOf returns a source with one split of records, which are written as valuetest.Records reads them.
func listOf(lines string) *listSource {
	return &listSource{splits: map[string][]engine.Record{"only": valuetest.Records(lines)}}
}

// eagerOptions takes one checkpoint after another.
func eagerOptions(fsys vfs.FS) Options {
	return Options{
		Letter:   deadletter.New,
		Pipeline: "test", Store: stores.NewFolder(fsys, "store", 3),
		Interval: time.Nanosecond, Timeout: time.Hour, Log: slog.New(slog.DiscardHandler),
	}
}
