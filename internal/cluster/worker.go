package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"streamctl/internal/dataflow"
)

// Worker is one process's part in a job. All methods but Run may be called from any goroutine.
type Worker struct {
	definition *Definition
	// draining ends with errDrainAsked, errJobEnded or a task's fault as its cause.
	draining context.Context
	stop     context.CancelCauseFunc

	mu         sync.Mutex
	membership *membership // nil until the worker has entered the job
	ends       *ends
	runners    map[int32]*runner
	// past sums up the tasks that have stopped here.
	past dataflow.Status
}

var errDrainAsked, errJobEnded = errors.New("asked to stop"), errors.New("every task has ended")

// NewWorker returns a worker that has touched nothing yet.
func NewWorker(definition Definition) *Worker {
	definition.Options.Stdout = dataflow.Locked(definition.Options.Stdout)
	w := &Worker{definition: &definition, runners: map[int32]*runner{}}
	w.draining, w.stop = context.WithCancelCause(context.Background())
	return w
}

// Drain asks Run to commit what this worker has read, and leave its tasks to the others.
func (w *Worker) Drain() { w.stop(errDrainAsked) }

// Run returns nil once every task of the job has ended, or Drain was called, and this
// worker's tasks are committed. Ending ctx abandons what no checkpoint covers, as a crash would.
func (w *Worker) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { w.stop(ctx.Err()) })()
	s, err := w.definition.connect(w.draining)
	if err == nil {
		defer s.client.Close()
		err = s.enter(w.draining, w.join)
	}
	if w.membership == nil {
		w.stop(err)
		return w.outcome()
	}
	if err != nil {
		w.stop(err)
	}
	var watchers sync.WaitGroup
	watchers.Go(func() { w.stop(w.membership.watch(w.draining)) })
	if err := w.ends.await(w.draining); err != nil {
		w.stop(err)
	}
	w.stop(errJobEnded)
	watchers.Wait()

	if w.outcome() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, handOverTime)
		defer cancel()
	}
	err = w.stopRunners(ctx, w.membership.layout.tasks())
	w.membership.consumer.Close()
	w.ends.consumer.Close()
	if errors.Is(context.Cause(w.draining), errDrainAsked) {
		return err
	}
	return w.outcome()
}

// outcome returns the fault that stopped the worker, if any did.
func (w *Worker) outcome() error {
	if cause := context.Cause(w.draining); !errors.Is(cause, errDrainAsked) && !errors.Is(cause, errJobEnded) {
		return cause
	}
	return nil
}

func (w *Worker) join(d *deployed) error {
	ends, err := openEnds(d)
	if err != nil {
		return err
	}
	m := &membership{deployed: d}
	w.mu.Lock() // The first tasks may come at once.
	if err = m.join(w); err == nil {
		w.membership, w.ends = m, ends
	}
	w.mu.Unlock()
	if err != nil {
		ends.consumer.Close()
		return err
	}
	d.log.Info("joining the cluster", "pipeline", d.Options.Pipeline, "worker", d.Settings.workerName(), "tasks", len(d.layout.tasks()))
	return m.awaitSeen(w.draining)
}

func (w *Worker) assigned(tasks []task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range tasks {
		if w.runners[t.partition] == nil && w.draining.Err() == nil {
			w.runners[t.partition] = startRunner(t, w.membership, w.ends, w.stop)
		}
	}
}

func (w *Worker) revoked(tasks []task) {
	ctx, cancel := context.WithTimeout(context.Background(), handOverTime)
	defer cancel()
	if err := w.stopRunners(ctx, tasks); err != nil && w.draining.Err() == nil {
		w.definition.Options.Log.Warn("a task moves without a last checkpoint; its next owner goes on from the one before", "error", err)
	}
}

func (w *Worker) lost(tasks []task) {
	if len(tasks) == 0 {
		return
	}
	log := w.definition.Options.Log
	log.Warn("this worker has dropped out of the group, and gives up its tasks", "tasks", len(tasks))
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if err := w.stopRunners(ctx, tasks); err != nil {
		log.Debug("abandoned tasks", "error", err)
	}
}

// stopRunners drains those of the tasks that run here, and abandons them once ctx ends.
func (w *Worker) stopRunners(ctx context.Context, tasks []task) (err error) {
	var runners []*runner
	w.mu.Lock()
	for _, t := range tasks {
		if r := w.runners[t.partition]; r != nil {
			runners = append(runners, r)
		}
	}
	w.mu.Unlock()
	for _, r := range runners {
		defer context.AfterFunc(ctx, r.abandon)()
		r.drain()
	}
	for _, r := range runners {
		<-r.done
		r.abandon()
		err = errors.Join(err, r.err)
		w.forget(r)
	}
	return err
}

func (w *Worker) forget(r *runner) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.runners[r.task.partition] != r {
		return
	}
	delete(w.runners, r.task.partition)
	if job := r.job.Load(); job != nil {
		s := job.Status()
		w.past.Include(dataflow.Status{Read: s.Read, Written: s.Written, Rejected: s.Rejected})
	}
}

// Status sums up the tasks that have run here. It lists no nodes.
func (w *Worker) Status() dataflow.Status {
	w.mu.Lock()
	status, runners := w.past, slices.Collect(maps.Values(w.runners))
	w.mu.Unlock()
	status.Time = time.Now()
	for _, r := range runners {
		if job := r.job.Load(); job != nil {
			status.Include(job.Status())
		}
	}
	return status
}

// TaskStatus says where a task runs.
type TaskStatus struct {
	// Owner is the worker's name. It is empty while none has the task, or the group does not tell.
	Name, Owner string
	// Job is nil unless the task runs in this process.
	Job *dataflow.Job
}

// Tasks returns every task of the job, or none while the worker is starting.
func (w *Worker) Tasks() (tasks []TaskStatus) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.membership == nil {
		return nil
	}
	owners := w.membership.owners.Load()
	for _, t := range w.membership.layout.tasks() {
		status := TaskStatus{Name: t.name()}
		if r := w.runners[t.partition]; r != nil {
			if status.Owner = w.definition.Settings.workerName(); !w.ends.has(t) {
				status.Job = r.job.Load()
			}
		} else if owners != nil {
			status.Owner = (*owners)[t.partition]
		}
		tasks = append(tasks, status)
	}
	return tasks
}
