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
	Seqs func() []int64
}

const (
	sinkChanges = 90
	sinkKeys    = 7
)

// Sink checks that a sink keeps the guarantee that it declares. newTarget is
// called once per case. The test must not run in parallel with others. others is as for Source.
func Sink(t *testing.T, newTarget func(t *testing.T) SinkCase, others ...goleak.Option) {
	cases := map[string]func(s *sinkRun){
		"uninterrupted": func(s *sinkRun) {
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
		"crash twice and replay": func(s *sinkRun) {
			s.write(0, 30)
			s.checkpoint(false)
			s.write(30, 70)
			s.prepare(false)
			s.reopen()
			s.write(30, 50)
			s.reopen()
			s.write(30, sinkChanges)
		},
	}
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) {
			s := &sinkRun{t: t, target: newTarget(t), task: Task(t)}
			if s.target.Stdout != nil {
				s.task.Stdout = s.target.Stdout
			}
			lease, err := stores.NewFolder(vfs.NewMemory(), "store", 1).Acquire(t.Context(), "task")
			must(t, "acquiring a store", err)
			s.stored.Blobs = lease.Blobs()

			checkGoroutines := watchGoroutines(t, others)
			s.open()
			cases[name](s)
			s.drain()
			must(t, "closing", s.writer.Close())
			checkGoroutines()
			s.verify()
		})
	}
}

// sinkRun plays the engine's part.
type sinkRun struct {
	t       *testing.T
	target  SinkCase
	task    engine.Task
	writer  engine.Writer
	barrier uint64
	stored  engine.Restored
	pending []checkpoint.Committable
}

func (s *sinkRun) open() {
	var err error
	s.writer, err = s.target.Sink.Open(s.t.Context(), s.task, s.stored)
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
		Origin: engine.Origin{Source: "source", Split: "split", Topic: "items", Position: uint64(seq)},
	}
	if s.target.Sink.Traits().Guarantee == engine.Converges && seq%4 == 0 {
		r.Op = engine.OpDelete
		return r
	}
	b.BeginObject("")
	b.AddInt64("id", seq%sinkKeys)
	b.AddInt64("seq", seq)
	r.Value = b.Finish()
	return r
}

func (s *sinkRun) write(from, to int) {
	const batchSize = 10
	batch := make([]engine.Record, batchSize)
	for ; from < to; from += batchSize {
		for i := range batch {
			batch[i] = s.change(from + i)
		}
		s.withoutRejects("writing", func(rejects *engine.Rejects) error { return s.writer.Write(s.t.Context(), batch, rejects) })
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
}

func (s *sinkRun) checkpoint(final bool) {
	s.store(s.prepare(final))
	for _, staged := range s.pending {
		committer, ok := s.writer.(engine.Committer)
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
	guarantee := s.target.Sink.Traits().Guarantee
	switch guarantee {
	case engine.ExactlyOnce:
	case engine.AtLeastOnce:
		seen := map[int64]bool{}
		got = slices.DeleteFunc(got, func(seq int64) bool {
			repeated := seen[seq]
			seen[seq] = true
			return repeated
		})
	case engine.Converges:
		slices.Sort(got)
		want = slices.DeleteFunc(want[sinkChanges-sinkKeys:], func(seq int64) bool { return s.change(int(seq-1)).Op == engine.OpDelete })
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the sink promises %q, but its target holds\n%v, want\n%v", guarantee, got, want)
	}
}
