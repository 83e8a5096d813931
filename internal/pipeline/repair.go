package pipeline

import (
	"context"
	"errors"
	"sync"

	"streamctl/connectors/stdout"
	"streamctl/internal/cluster"
	"streamctl/internal/dataflow"
	"streamctl/internal/durable"
	"streamctl/internal/rebuild"
	"streamctl/internal/verify"
)

// Verify compares the sinks' targets with their sources. It fills in the options that the pipeline file decides.
func (p *Pipeline) Verify(ctx context.Context, options verify.Options) error {
	saving := &p.settings.Checkpoint
	store := saving.newStore(Options{Log: options.Log})
	options.Interval, options.WorkingDir = saving.Interval, saving.WorkingDir.Resolved
	options.Latest = func(ctx context.Context) (latest *durable.Manifest, err error) {
		stored, err := store.Retained(ctx, dataflow.WholeTask)
		for _, c := range stored {
			if c.Manifest != nil {
				latest = c.Manifest
			}
		}
		return latest, err
	}
	return verify.Run(ctx, p.plan(), options)
}

// NewRebuild returns a job that rebuilds the pipeline's indices, and then goes on as the ordinary job.
func (p *Pipeline) NewRebuild(options Options) (Job, error) {
	saving := p.settings.Checkpoint
	if !saving.durable() {
		return nil, errors.New("a rebuild hands its position to the job in a checkpoint, so checkpoint.store must not be none")
	}
	j := &rebuildJob{ordinary: p.NewJob(options), options: options}
	j.current = j.ordinary
	j.stopping, j.stop = context.WithCancel(context.Background())
	j.rebuild = &rebuild.Rebuild{
		Nodes: p.nodes, Parallelism: p.settings.Parallelism, Options: p.runtimeOptions(options), Store: saving.newStore(options),
		Printer: printing([]dataflow.Node{{Sink: stdout.Sink.New()}})[0],
	}
	saving.Retain = 1
	j.rebuild.OwnStore = saving.newStore(options)
	return j, nil
}

// rebuildJob shows, and passes a drain on to, whichever job is at work.
type rebuildJob struct {
	rebuild  *rebuild.Rebuild
	ordinary Job
	options  Options
	// stopping ends when Drain is called.
	stopping context.Context
	stop     context.CancelFunc

	mu      sync.Mutex
	current Job
}

func (j *rebuildJob) Run(ctx context.Context) error {
	// A drain ends the waits between the passes at once.
	waits, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(j.stopping, cancel)()
	j.rebuild.RunJob = func(pass *dataflow.Job) error {
		if err := j.run(ctx, soleJob{pass}); err != nil {
			return err
		}
		return j.stopping.Err()
	}
	switch err := j.rebuild.Run(waits); {
	case errors.Is(err, context.Canceled) && j.stopping.Err() != nil:
		j.options.Log.Info("the rebuild is not finished; run --rebuild resumes it")
		return nil
	case err != nil:
		return err
	}
	return j.run(ctx, j.ordinary)
}

func (j *rebuildJob) run(ctx context.Context, job Job) error {
	j.mu.Lock()
	j.current = job
	j.mu.Unlock()
	defer context.AfterFunc(j.stopping, job.Drain)()
	return job.Run(ctx)
}

func (j *rebuildJob) atWork() Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.current
}

func (j *rebuildJob) Drain()                      { j.stop() }
func (j *rebuildJob) Status() dataflow.Status     { return j.atWork().Status() }
func (j *rebuildJob) Tasks() []cluster.TaskStatus { return j.atWork().Tasks() }
