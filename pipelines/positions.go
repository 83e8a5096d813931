package pipelines

import (
	"errors"

	"streamctl/engine/dataflow"
	"streamctl/pipelines/admin/positions"
)

// Positions returns the means to show and change the job's checkpoints.
func (p Admin) Positions(options Options) (*positions.Editor, error) {
	saving := p.settings.Checkpoint
	if !saving.durable() {
		return nil, errors.New("checkpoint.store is none, so the job keeps no checkpoints")
	}
	job := &positions.Editor{
		Name: p.Name(), Runtime: dataflow.NewJob(p.plan(), p.runtimeOptions(options)),
		Store: saving.newStore(options), Location: saving.location, Cluster: p.clusterDefinition(options),
	}
	saving.Retain = 1
	job.Savepoints = saving.newStore(options)
	return job, nil
}
