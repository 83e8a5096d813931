package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/engine/dataflow"
	"streamctl/engine/internal/keyedstate"
)

// home is the lease on the checkpoint of the single process, which is the form in which a job rests.
// Whoever holds it may spread the job over tasks, gather it again, or begin a run.
type home struct {
	checkpoint.Lease
	// manifest is the latest, or nil.
	manifest *checkpoint.Manifest
}

// Latest implements checkpoint.Lease, also after a commit.
func (h *home) Latest() checkpoint.Found {
	if h.manifest == nil {
		return checkpoint.Found{}
	}
	return checkpoint.Found{Manifest: h.manifest, LastID: h.manifest.ID}
}

// withHome calls work with the lease, and with the deployment or nil.
func (s *session) withHome(ctx context.Context, work func(*home, *deployment) error) (err error) {
	lease, err := s.Store.Acquire(ctx, dataflow.WholeTask)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lease.Close()) }()
	found := lease.Latest()
	if found.Damage != nil {
		return fmt.Errorf("%w, and a cluster never goes back to an older checkpoint; restore that file from a backup", found.Damage)
	}
	d, err := deploymentIn(found.Manifest)
	if err != nil {
		return err
	}
	return work(&home{lease, found.Manifest}, d)
}

func (h *home) commit(ctx context.Context, m checkpoint.Manifest) error {
	m.ID, m.Time = max(m.ID, h.manifest.ID)+1, time.Now().UTC()
	h.manifest = &m
	return h.Commit(ctx, &m)
}

// announce stores the deployment in place of the nodes.
func (h *home) announce(ctx context.Context, d *deployment) (err error) {
	m := checkpoint.Manifest{Pipeline: h.manifest.Pipeline, Lineage: h.manifest.Lineage, OwnerBase: h.manifest.OwnerBase, Spent: h.manifest.Spent}
	if m.Cluster, err = json.Marshal(d); err != nil {
		return err
	}
	return h.commit(ctx, m)
}

// spread makes the topics, and gives each task a first checkpoint with its share of the home's.
// None of that counts until the deployment is announced.
func (s *session) spread(ctx context.Context, h *home) (_ *deployed, err error) {
	layout := NewLayout(s.plan(), s.Settings.Slots)
	if h.manifest, err = dataflow.NewJob(layout.plan, s.Options).Restore(ctx, h); err != nil {
		return nil, err
	}
	if !h.manifest.Drained && len(h.manifest.Nodes) > 0 {
		return nil, errors.New(`the job's last run, in one process, did not stop cleanly; run "streamctl drain" first`)
	}
	d := &deployed{session: s, deployment: newDeployment(s.Options.Pipeline, h.manifest.Lineage, s.Settings.Slots, layout), layout: layout}
	// Of two that start at once from different stores, at least one sees the other's topics.
	if err = d.createTopics(ctx); err == nil {
		err = d.checkSoleCopy(ctx)
	}
	if err == nil {
		err = d.eachTask(ctx, layout.tasks(), func(ctx context.Context, t task, lease checkpoint.Lease) error {
			return d.endow(ctx, h, t, lease)
		})
	}
	if err != nil {
		d.erase(context.WithoutCancel(ctx))
		return nil, err
	}
	s.log.Info("spread the job over tasks", "stages", len(layout.Stages), "tasks", len(layout.tasks()))
	return d, nil
}

const tasksAtOnce = 16

// eachTask calls work for several tasks at a time, with the lease of each.
func (d *deployed) eachTask(ctx context.Context, tasks []task, work func(context.Context, task, checkpoint.Lease) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tasksAtOnce)
	for _, t := range tasks {
		group.Go(func() error {
			lease, err := d.store(nil).Acquire(ctx, d.folderOf(t))
			if err != nil {
				return err
			}
			return errors.Join(work(ctx, t, lease), lease.Close())
		})
	}
	return group.Wait()
}

func (d *deployed) endow(ctx context.Context, h *home, t task, lease checkpoint.Lease) (err error) {
	m := *h.manifest
	m.ID, m.OwnerBase, m.Nodes = m.ID+1, m.OwnerBase+h.Owner(), map[string]checkpoint.Node{}
	for _, step := range t.stage.Steps {
		node, stored := h.manifest.Nodes[step.ID]
		switch {
		case !stored:
			continue
		case len(node.Held) > 0:
			return heldError(step.ID)
		case step.Source != nil:
			node.Splits = maps.Clone(node.Splits)
			maps.DeleteFunc(node.Splits, func(id string, _ []byte) bool { return dataflow.SlotOf(id, t.stage.Slots) != t.slot })
		case t.slot > 0:
			node.State, node.Portions = nil, nil
		}
		if node.Keyed, err = keyedstate.Extract(ctx, h.Blobs(), lease.Blobs(), node.Keyed, keyedstate.Share(t.slot, t.stage.Slots)); err != nil {
			return err
		}
		m.Nodes[step.ID] = node
	}
	for _, e := range t.stage.Inputs {
		for _, source := range e.From.Sources() {
			if !e.Errors && h.manifest.Nodes[source.ID].Started {
				m.Nodes[inboxID(t.stage)] = checkpoint.Node{Type: "source " + relayType, Started: true}
			}
		}
	}
	return lease.Commit(ctx, &m)
}

func heldError(sink string) error {
	return fmt.Errorf("sink %s keeps files in the checkpoint even after a clean stop, so it cannot move between one process and a cluster", sink)
}

// erase removes the topics and the tasks' files, which nothing needs any more.
func (d *deployed) erase(ctx context.Context) {
	err := d.deleteTopics(ctx)
	for _, t := range d.layout.tasks() {
		err = errors.Join(err, stores.Erase(ctx, d.Location, d.folderOf(t)))
	}
	if err != nil {
		d.log.Warn("topics or files that are no longer needed are left; you may delete them", "topics", d.Prefix+"_*", "folders", d.Epoch+"-*", "error", err)
	}
}
