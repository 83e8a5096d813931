package pipelines

import (
	"context"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/pipelines/admin/verify"
)

// Verify compares the sinks' targets with their sources. It fills in the options that the pipeline file decides.
func (p Admin) Verify(ctx context.Context, options verify.Options) error {
	saving := &p.settings.Checkpoint
	options.Pipeline, options.Interval, options.WorkingDir = p.settings.Name, saving.Interval, saving.WorkingDir.Resolved
	options.Latest = func(ctx context.Context) (*checkpoint.Manifest, error) {
		return p.latestCheckpoint(ctx, Options{Log: options.Log})
	}
	options.Tasks = func(ctx context.Context) (checkpoints []*checkpoint.Manifest, _ error) {
		definition := p.clusterDefinition(Options{Log: options.Log})
		if definition == nil {
			return nil, nil
		}
		tasks, err := definition.Inspect(ctx)
		for _, task := range tasks {
			if latest := stores.NewestWhole(task.Checkpoints); latest != nil {
				checkpoints = append(checkpoints, latest)
			}
		}
		return checkpoints, err
	}
	return verify.Run(ctx, p.plan(), options)
}
