package pipelines

import (
	"context"
	"sync"

	"streamctl/engine/cluster"
	"streamctl/engine/dataflow"
)

// succession is the part of a Job that runs other jobs one after another. It shows, and passes a drain on to, whichever is at work.
type succession struct {
	// stopping ends when Drain is called.
	stopping context.Context
	stop     context.CancelFunc

	mu      sync.Mutex
	current runner
}

// newSuccession shows first until a job runs.
func newSuccession(first runner) *succession {
	s := &succession{current: first}
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s
}

func (s *succession) run(ctx context.Context, job runner) error {
	s.mu.Lock()
	s.current = job
	s.mu.Unlock()
	if s.stopping.Err() != nil {
		job.Drain() // Before it can read anything.
	}
	defer context.AfterFunc(s.stopping, job.Drain)()
	return job.Run(ctx)
}

// passes returns a function that runs a job to its end. That gives context.Canceled if the job was drained before.
func (s *succession) passes(ctx context.Context) func(*dataflow.Job) error {
	return func(pass *dataflow.Job) error {
		if err := s.run(ctx, soleJob{pass}); err != nil {
			return err
		}
		return s.stopping.Err()
	}
}

// untilDrain returns a context for the waits between jobs, which a drain ends at once.
func (s *succession) untilDrain(ctx context.Context) (context.Context, context.CancelFunc) {
	waits, cancel := context.WithCancel(ctx)
	stopWatching := context.AfterFunc(s.stopping, cancel)
	return waits, func() {
		stopWatching()
		cancel()
	}
}

func (s *succession) atWork() runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

func (s *succession) Drain()                      { s.stop() }
func (s *succession) Status() dataflow.Status     { return s.atWork().Status() }
func (s *succession) Tasks() []cluster.TaskStatus { return s.atWork().Tasks() }
