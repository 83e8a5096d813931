// Package positions shows a job's checkpoints, and changes those of a stopped job.
//
// Every change is one new checkpoint, so it happens whole or not at all, and touches no target.
// What a sink has published cannot be taken back. So a sink always goes on from its latest state,
// whichever way its sources move, and its markers stay true.
//
// This package is not a stable API.
package positions

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/engine/cluster"
	"streamctl/engine/dataflow"
	"streamctl/internal/objects"
)

// Editor is a pipeline with its store. It has touched nothing yet.
type Editor struct {
	Name string
	// Runtime is never run. It supplies the plan and the nodes' tasks.
	Runtime *dataflow.Job
	// Store holds the job's checkpoints. Savepoints is a store at the same Location that retains one.
	Store, Savepoints *stores.Store
	Location          objects.Location
	// Cluster is nil for a single process.
	Cluster *cluster.Definition
}

// edit is a change in the making, under the job's lease.
type edit struct {
	*Editor
	lease checkpoint.Lease
	// apply is false for a preview, which writes nothing.
	apply bool
	// current is the latest checkpoint. It has no nodes if there is none, or if damage says why it is of no use.
	current *checkpoint.Manifest
	damage  error
	// next begins as a copy of current, and shares what its nodes refer to.
	next    *checkpoint.Manifest
	preview Preview
	// afterwards, if set, runs once next is durable.
	afterwards func(context.Context)
}

// withLease calls work while no process can run the job.
func (j *Editor) withLease(ctx context.Context, work func(*edit) error) (err error) {
	lease, err := j.Store.Salvage(ctx, dataflow.WholeTask)
	if errors.Is(err, checkpoint.ErrLocked) {
		return fmt.Errorf("the job is running: checkpoint store %s is %w; stop it first", j.Store, checkpoint.ErrLocked)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lease.Close()) }()
	found := lease.Latest()
	e := &edit{Editor: j, lease: lease, current: found.Manifest, damage: found.Damage}
	if e.current == nil || e.damage != nil {
		e.current = &checkpoint.Manifest{ID: max(found.LastID, 1), Pipeline: j.Name, Lineage: rand.Text(), Time: time.Now().UTC(), Drained: true}
		e.current.Spent = dataflow.Spend(nil, j.Runtime.Choices()...)
		if older := found.Manifest; older != nil {
			e.current.OwnerBase, e.current.Cluster = older.OwnerBase, older.Cluster
		}
	}
	return work(e)
}

// change has build turn a copy of the latest checkpoint into the next, and stores that if apply is set.
func (j *Editor) change(ctx context.Context, apply bool, build func(*edit) error) (preview Preview, err error) {
	err = j.withLease(ctx, func(e *edit) error {
		e.apply, e.next = apply, new(*e.current)
		e.next.Nodes = map[string]checkpoint.Node{}
		maps.Copy(e.next.Nodes, e.current.Nodes)
		e.preview = Preview{Moves: []Move{}, Effects: []Effect{}, Undoable: e.damage == nil && e.current.Cluster == nil}
		err := build(e)
		if err == nil && e.apply {
			err = e.commit(ctx)
		}
		preview = e.preview
		return err
	})
	return preview, err
}

func (e *edit) commit(ctx context.Context) (err error) {
	if e.preview.Undoable {
		err = e.keep(ctx, undoName)
	} else {
		err = e.erase(ctx, undoName) // It belongs to an earlier change.
	}
	if err != nil {
		return err
	}
	e.next.ID, e.next.Time = max(e.next.ID, e.current.ID)+1, time.Now().UTC()
	if err := e.lease.Commit(ctx, e.next); err != nil {
		return err
	}
	if e.preview.Applied, e.preview.Checkpoint = true, e.next.ID; e.afterwards != nil {
		e.afterwards(ctx)
	}
	return nil
}

func (e *edit) requireWhole() error {
	if e.damage != nil {
		return fmt.Errorf(`%w; restore that file from a backup, or use "streamctl checkpoint restore" or "reset"`, e.damage)
	}
	return nil
}

// requireAtRest fails while the checkpoint holds records that a change would lose or tear apart.
func (e *edit) requireAtRest() error {
	if e.current.Cluster != nil {
		return errors.New(`the job is spread over a cluster; stop the workers, and run "streamctl drain" first`)
	}
	if e.current.Fill != nil {
		return dataflow.ErrFilling
	}
	if staged := stagedIn(e.current); len(staged) > 0 {
		return fmt.Errorf(`sink %s has output that is not committed yet; run "streamctl drain" first`, staged[0])
	}
	return nil
}

// stagedIn returns the ids of the sinks that have output in a checkpoint.
func stagedIn(m *checkpoint.Manifest) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.Nodes)), func(id string) bool {
		node := m.Nodes[id]
		return !node.HoldsOutput()
	})
}

// nodeOf returns what a checkpoint holds for a step, unless that is of another type or target.
func nodeOf(m *checkpoint.Manifest, step *dataflow.Step) (node checkpoint.Node, found bool) {
	blank := step.Blank()
	if node = m.Nodes[step.ID]; node.Type != blank.Type || node.Target != blank.Target {
		return blank, false
	}
	return node, true
}

func blame(step *dataflow.Step, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", step.Role(), step.ID, err)
}
