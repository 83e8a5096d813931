package pipelines

import (
	"context"
	"errors"

	"streamctl/connectors/stdout"
	"streamctl/engine/dataflow"
	"streamctl/pipelines/admin/rebuild"
)

// NewRebuild returns a job that carries out the chosen fills and repairs, rebuilds the pipeline's indices, and then goes on as the ordinary job.
// It passes that last part to takeOver to be run, since until then the ordinary job may be at work in another process.
func (p Admin) NewRebuild(options Options, takeOver func(run func() error) error) (*Job, error) {
	if !p.settings.Checkpoint.durable() {
		return nil, errors.New("a rebuild hands its position to the job in a checkpoint, so checkpoint.store must not be none")
	}
	j := p.newChoosingJob(options)
	j.afterRebuild = takeOver
	return &Job{runner: j}, nil
}

func (p *Pipeline) newRebuildJob(options Options, takeOver func(run func() error) error) runner {
	saving := p.settings.Checkpoint
	j := &rebuildJob{ordinary: p.newOrdinaryJob(options), options: options, takeOver: takeOver}
	j.succession = newSuccession(j.ordinary)
	j.rebuild = &rebuild.Rebuild{
		Nodes: p.nodes, Parallelism: p.settings.Parallelism, Options: p.runtimeOptions(options), Store: saving.newStore(options),
		Printer: printing([]dataflow.Node{{Sink: stdout.Sink.New()}})[0],
	}
	saving.Retain = 1
	j.rebuild.OwnStore = saving.newStore(options)
	return j
}

// rebuildJob runs the rebuild's passes, and then the ordinary job.
type rebuildJob struct {
	*succession
	rebuild  *rebuild.Rebuild
	ordinary runner
	options  Options
	takeOver func(run func() error) error
}

func (j *rebuildJob) Run(ctx context.Context) error {
	waits, cancel := j.untilDrain(ctx)
	defer cancel()
	j.rebuild.RunJob = j.passes(ctx)
	switch err := j.rebuild.Run(waits); {
	case errors.Is(err, context.Canceled) && j.stopping.Err() != nil:
		j.options.Log.Info("the rebuild is not finished; run --rebuild resumes it")
		return nil
	case err != nil:
		return err
	}
	return j.takeOver(func() error { return j.run(ctx, j.ordinary) })
}
