package cluster

import (
	"context"

	"golang.org/x/sync/errgroup"

	"streamctl/checkpoint/stores"
	"streamctl/engine/dataflow"
)

// StoredTask is a task with its checkpoints.
type StoredTask struct {
	// Owner is the worker's name. It is empty while none has the task.
	Name, Owner string
	// Checkpoints are in order, oldest first.
	Checkpoints []stores.Stored
}

// Inspect returns every task of the job, or none if it is not spread. It changes nothing, so the job may be running.
func (def *Definition) Inspect(ctx context.Context) ([]StoredTask, error) {
	home, err := def.Store.Retained(ctx, dataflow.WholeTask)
	if len(home) == 0 || err != nil {
		return nil, err
	}
	latest := home[len(home)-1]
	if latest.Damage != nil {
		return nil, latest.Damage
	}
	stored, err := deploymentIn(latest.Manifest)
	if stored == nil || err != nil {
		return nil, err
	}
	s, err := def.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer s.client.Close()
	d, err := s.deploy(stored)
	if err != nil {
		return nil, err
	}
	owners, err := d.ownersNow(ctx)
	if err != nil {
		return nil, err
	}
	tasks := make([]StoredTask, len(owners))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tasksAtOnce)
	for i, t := range d.layout.tasks() {
		group.Go(func() (err error) {
			tasks[i] = StoredTask{Name: t.name(), Owner: owners[i]}
			tasks[i].Checkpoints, err = d.store(nil).Retained(ctx, d.folderOf(t))
			return err
		})
	}
	return tasks, group.Wait()
}
