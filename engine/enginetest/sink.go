package enginetest

import (
	"io"
	"maps"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/writers"
	"streamctl/internal/vfs"
)

// SinkCase is a sink with an empty target.
//
// The suite writes changes to the table shop.items. Keys are {"id": n} and
// values {"id": n, "seq": n}, where seq counts the changes from 1. Only a sink
// that converges gets deletes.
type SinkCase struct {
	Sink engine.Sink
	// Stdout, if set, is the task's standard output.
	Stdout io.Writer
	// Seqs returns the seq of every row that a reader finds in the target, in the target's order.
	// If the sink's Place says that rows replace each other, that is only the last one of each key.
	Seqs func() []int64
}

const (
	sinkChanges = 90
	sinkKeys    = 7

	uninterrupted = "uninterrupted"
)

// sinkCases each give a sink all changes.
var sinkCases = map[string]func(s *sinkRun){
	uninterrupted: func(s *sinkRun) {
		s.write(0, sinkChanges)
	},
	"resume after a clean stop": func(s *sinkRun) {
		s.write(0, 30)
		s.drain()
		s.reopen()
		s.write(30, sinkChanges)
	},
	"crash before the first records are checkpointed": func(s *sinkRun) {
		s.write(0, 30)
		s.prepare(false)
		s.reopen()
		s.write(0, sinkChanges)
	},
	"crash between storing and committing": func(s *sinkRun) {
		s.write(0, 30)
		s.store(s.prepare(false))
		s.reopen()
		s.write(30, sinkChanges)
	},
	"crash twice": func(s *sinkRun) {
		s.write(0, 30)
		s.checkpoint(false)
		s.write(30, 70)
		s.prepare(false)
		s.reopen()
		s.write(30, 50)
		s.reopen()
		s.write(30, sinkChanges)
	},
	"records come again after a rewind": func(s *sinkRun) {
		s.write(0, 60)
		s.rewind(60)
		s.write(60, sinkChanges)
	},
	"dead letters come with old positions": func(s *sinkRun) {
		s.write(0, 60)
		s.replay(60, sinkChanges, -60)
	},
	"dead letters move no position": func(s *sinkRun) {
		s.write(0, 30)
		s.replay(30, 60, 1000)
		s.write(60, sinkChanges)
	},
}

// Sink checks that a sink keeps the guarantee and has the abilities that it declares. A sink that keeps positions runs each case
// a second time, as Repeatable. newTarget is called once per run. The test must not run in parallel with others. others is as for Source.
func Sink(t *testing.T, newTarget func(t *testing.T) SinkCase, others ...goleak.Option) {
	for _, name := range slices.Sorted(maps.Keys(sinkCases)) {
		keepsPositions := false
		t.Run(name, func(t *testing.T) {
			s := newSinkRun(t, newTarget(t))
			keepsPositions = s.traits.Positions != nil
			s.run(name, others)
		})
		if keepsPositions {
			t.Run(name+", repeatable", func(t *testing.T) {
				s := newSinkRun(t, newTarget(t))
				makeRepeatable(&s.task)
				s.run(name, others)
			})
		}
	}
}

func newSinkRun(t *testing.T, target SinkCase) *sinkRun {
	s := &sinkRun{t: t, target: target, traits: target.Sink.Traits(), task: Task(t)}
	if target.Stdout != nil {
		s.task.Stdout = target.Stdout
	}
	lease, err := stores.NewFolder(vfs.NewMemory(), "store", 1).Acquire(t.Context(), "task")
	must(t, "acquiring a store", err)
	s.stored.Blobs = lease.Blobs()
	return s
}

func (s *sinkRun) run(name string, others []goleak.Option) {
	checkGoroutines := watchGoroutines(s.t, others)
	s.open()
	sinkCases[name](s)
	s.drain()
	s.notePlace()
	must(s.t, "closing", s.writer.Close())
	checkGoroutines()
	s.verify()
	if name == uninterrupted {
		s.checkAbilities()
	}
}

// notePlace finds out whether the target replaces rows by key.
func (s *sinkRun) notePlace() {
	s.replaces = s.traits.Guarantee == engine.Converges
	if !s.traits.Upserts {
		return
	}
	placer, places := s.own.(engine.Placer)
	if !places {
		s.t.Fatal("the sink's traits say Upserts, but its writer is no Placer")
	}
	place, err := placer.Place(s.t.Context(), new(s.change(0)))
	must(s.t, "placing a record", err)
	s.replaces = s.replaces || place.Replaces
}

// sinkRun plays the engine's part.
type sinkRun struct {
	t      *testing.T
	target SinkCase
	traits engine.SinkTraits
	task   engine.Task
	// own is what the sink has opened, and writer that one together with its several writers, if it has them.
	own, writer engine.Writer
	barrier     uint64
	stored      engine.Restored
	pending     []checkpoint.Committable
	// shift is added to the positions of records, and late says that they are dead letters.
	shift int
	late  bool
	// replaces says that the target keeps only the last row of each key.
	replaces bool
}

func (s *sinkRun) open() {
	var err error
	s.own, s.writer, err = writers.Open(s.t.Context(), s.target.Sink, s.task, s.stored)
	must(s.t, "opening", err)
	s.pending = s.stored.Pending
	s.checkpoint(false)
}

func (s *sinkRun) reopen() {
	must(s.t, "closing", s.writer.Close())
	s.task.Owner++
	s.open()
}

func (s *sinkRun) change(i int) engine.Record {
	seq := int64(i + 1)
	var b value.Builder
	b.BeginObject("")
	b.AddInt64("id", seq%sinkKeys)
	r := engine.Record{
		Op: engine.OpInsert, Table: engine.Table{DB: "shop", Name: "items"}, Key: b.Finish(), Version: uint64(seq),
		Origin: engine.Origin{Source: sinkSource, Split: sinkSplit, Topic: sinkTopic, Position: uint64(i + 1 + s.shift)},
	}
	if s.traits.Guarantee == engine.Converges && seq%4 == 0 {
		r.Op = engine.OpDelete
		return r
	}
	r.Value = row(seq%sinkKeys, seq)
	return r
}

func (s *sinkRun) write(from, to int) {
	const batchSize = 10
	batch := make([]engine.Record, batchSize)
	for ; from < to; from += batchSize {
		for i := range batch {
			batch[i] = s.change(from + i)
		}
		s.withoutRejects("writing", func(rejects *engine.Rejects) error {
			if s.late && s.traits.Positions != nil {
				return s.traits.Positions.WriteLate(s.t.Context(), s.own, batch, rejects)
			}
			return s.writer.Write(s.t.Context(), batch, rejects)
		})
		clear(batch) // A writer must not keep the batch.
	}
}

func (s *sinkRun) prepare(final bool) (prepared engine.Prepared) {
	s.barrier++
	s.withoutRejects("preparing", func(rejects *engine.Rejects) (err error) {
		prepared, err = s.writer.Prepare(s.t.Context(), engine.Barrier{ID: s.barrier, Final: final}, rejects)
		return err
	})
	return prepared
}

func (s *sinkRun) store(prepared engine.Prepared) {
	s.pending = slices.Concat(s.pending, prepared.Staged)
	s.stored.State, s.stored.Pending, s.stored.Drained = prepared.State, s.pending, false
	s.stored.Held, s.stored.Portions = prepared.Held, prepared.Portions
}

func (s *sinkRun) checkpoint(final bool) {
	s.store(s.prepare(final))
	for _, staged := range s.pending {
		committer, ok := s.own.(engine.Committer)
		if !ok {
			s.t.Fatal("the writer staged work but is no Committer")
		}
		s.withoutRejects("committing", func(rejects *engine.Rejects) error { return committer.Commit(s.t.Context(), staged, rejects) })
	}
	s.pending = nil
}

func (s *sinkRun) drain() {
	for s.checkpoint(true); len(s.stored.Pending) > 0; {
		s.checkpoint(true)
	}
	s.stored.Drained = true
}

func (s *sinkRun) withoutRejects(doing string, call func(*engine.Rejects) error) {
	var rejects engine.Rejects
	must(s.t, doing, call(&rejects))
	for _, reject := range rejects.Rejected {
		s.t.Fatalf("%s rejected %v: %v", doing, reject.Record.Origin, reject.Reason)
	}
}

func (s *sinkRun) verify() {
	got := s.target.Seqs()
	var want []int64
	for i := range sinkChanges {
		want = append(want, int64(i+1))
	}
	guarantee := s.traits.Guarantee
	switch {
	case s.replaces:
		slices.Sort(got)
		want = s.lastRows()
	case guarantee == engine.AtLeastOnce:
		seen := map[int64]bool{}
		got = slices.DeleteFunc(got, func(seq int64) bool {
			repeated := seen[seq]
			seen[seq] = true
			return repeated
		})
	}
	if s.traits.Writers > 0 {
		// Several writers keep only the order of each key.
		byKey := func(a, b int64) int { return int(a%sinkKeys - b%sinkKeys) }
		got = slices.SortedStableFunc(slices.Values(got), byKey)
		slices.SortStableFunc(want, byKey)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the sink promises %q, but its target holds\n%v, want\n%v", guarantee, got, want)
	}
}

// lastRows returns the seq of each key's last change, unless that is a delete.
func (s *sinkRun) lastRows() (seqs []int64) {
	for i := sinkChanges - sinkKeys; i < sinkChanges; i++ {
		if s.change(i).Op != engine.OpDelete {
			seqs = append(seqs, int64(i+1))
		}
	}
	return seqs
}
