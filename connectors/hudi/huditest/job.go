// Package huditest runs the hudi sink without an engine, and reads its tables with no code of the sink's.
//
// This package is not a stable API.
package huditest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/internal/objects"
	"streamctl/internal/vfs"
)

// Driver plays the engine's part. Its checkpoint outlives its processes.
type Driver struct {
	Sink engine.Sink
	Task engine.Task
	// Stored is the last checkpoint, and Played the number of batches that it covers.
	Stored engine.Restored
	Played int

	t     testing.TB
	store objects.Store
	owner atomic.Int64
}

// NewJob returns a job for a sink of the given type and keys.
func NewJob(t testing.TB, sink engine.Type[engine.Sink], yaml string) *Driver {
	t.Helper()
	lease, err := stores.NewFolder(vfs.NewMemory(), "store", 1).Acquire(t.Context(), "task")
	if err != nil {
		t.Fatal(err)
	}
	task := enginetest.Task(t)
	task.Generation = func(context.Context, string, string) (string, error) { return "first topic", nil }
	task.Partition = func(_, split string) (string, int, bool) {
		topic, digits, _ := strings.Cut(split, "/")
		number, err := strconv.Atoi(digits)
		return topic, number, err == nil
	}
	return &Driver{Sink: configtest.Node(t, sink, yaml), Task: task, Stored: engine.Restored{Blobs: lease.Blobs()}, t: t}
}

// Process is one run of a job.
type Process struct {
	engine.Committer
	Rejects engine.Rejects

	job     *Driver
	task    engine.Task
	pending []checkpoint.Committable
	played  int
}

// Around puts a store, such as an objectstest.Faulty, between a sink and its tables.
type Around func(objects.Store) objects.Store

// On makes the job write the given table, whatever its path says.
func (j *Driver) On(table Table) *Driver {
	j.store = table.Store
	j.intercept(nil)
	return j
}

func (j *Driver) intercept(around Around) {
	sink, can := j.Sink.(interface {
		Intercept(func(objects.Store) objects.Store)
	})
	if !can {
		j.t.Fatal("the sink is not the hudi sink")
	}
	sink.Intercept(func(s objects.Store) objects.Store {
		if s = cmp.Or(j.store, s); around != nil {
			return around(s)
		}
		return s
	})
}

// Start fences all earlier processes. around may be nil.
func (j *Driver) Start(around Around) (*Process, error) {
	p := &Process{job: j, task: j.Task, pending: j.Stored.Pending, played: j.Played}
	p.task.Owner = j.owner.Add(1)
	p.task.CheckOwner = func(context.Context) error {
		if j.owner.Load() != p.task.Owner {
			return checkpoint.ErrFenced
		}
		return nil
	}
	j.intercept(around)
	w, err := j.Sink.Open(j.t.Context(), p.task, j.Stored)
	if err != nil {
		return nil, err
	}
	var commits bool
	if p.Committer, commits = w.(engine.Committer); !commits {
		return nil, errors.New("the writer is no Committer")
	}
	return p, nil
}

// Add writes records.
func (p *Process) Add(records ...engine.Record) error {
	return p.Write(p.job.t.Context(), records, &p.Rejects)
}

// Checkpoint stores a checkpoint, and commits what that holds. A final one stages all, and waits for upkeep first.
func (p *Process) Checkpoint(final bool) error {
	ctx := p.job.t.Context()
	prepared, err := p.Prepare(ctx, engine.Barrier{Final: final}, &p.Rejects)
	if err = errors.Join(err, p.task.CheckOwner(ctx)); err != nil {
		return err
	}
	p.pending = slices.Concat(p.pending, prepared.Staged)
	stored := &p.job.Stored
	stored.State, stored.Held, stored.Pending, p.job.Played = prepared.State, prepared.Held, p.pending, p.played
	for _, staged := range p.pending {
		if err := p.Commit(ctx, staged, &p.Rejects); err != nil {
			return err
		}
	}
	p.pending = nil
	return nil
}

// Play makes a commit of each batch that the checkpoint does not cover, and waits for upkeep.
func (p *Process) Play(batches [][]engine.Record) error {
	if len(p.pending) > 0 {
		if err := p.Checkpoint(false); err != nil {
			return err
		}
	}
	for p.played < len(batches) {
		batch := batches[p.played]
		p.played++
		if err := p.Add(batch...); err != nil {
			return err
		}
		if err := p.Checkpoint(true); err != nil {
			return err
		}
	}
	for range 2 {
		if err := p.Checkpoint(true); err != nil {
			return err
		}
	}
	return nil
}

// Run is a process that plays batches and ends. It returns the reasons for what was rejected.
func (j *Driver) Run(around Around, batches [][]engine.Record) (reasons []string, _ error) {
	p, err := j.Start(around)
	if err != nil {
		return nil, err
	}
	err = errors.Join(p.Play(batches), p.Close())
	for _, reject := range p.Rejects.Rejected {
		reasons = append(reasons, reject.Reason.Error())
	}
	return reasons, err
}

// Commit is a run with further batches, which must succeed and reject nothing.
func (j *Driver) Commit(batches ...[]engine.Record) {
	j.t.Helper()
	j.Played = 0
	if reasons, err := j.Run(nil, batches); err != nil || len(reasons) > 0 {
		j.t.Fatalf("the run failed with %v, and rejected %q", err, reasons)
	}
}
