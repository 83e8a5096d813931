package dataflow

import (
	"context"
	"sync"

	"streamctl/engine"
)

// worker is the goroutine that runs a head subtask and the subtasks chained to it.
// Only it touches them; other goroutines post work to it.
type worker struct {
	head  *subtask
	inbox *inbox
	// step does one unit of work. It returns early when wake ends.
	step func(wake context.Context) error

	barriers int // how many channels have delivered the current barrier
	fences   map[*fence]*fenceArrival

	mu        sync.Mutex
	mail      []func() error
	interrupt context.CancelFunc
}

func newWorker(head *subtask) *worker {
	w := &worker{head: head, inbox: newInbox(), fences: map[*fence]*fenceArrival{}, interrupt: func() {}}
	w.step = w.receive
	return w
}

// post runs work on the worker's goroutine, between two batches.
func (w *worker) post(work func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.mail = append(w.mail, work)
	w.interrupt()
}

func (w *worker) run(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := w.runUntilMail(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w *worker) runUntilMail(ctx context.Context) error {
	wake, interrupt := context.WithCancel(ctx)
	defer interrupt()
	w.mu.Lock()
	mail := w.mail
	w.mail, w.interrupt = nil, interrupt
	w.mu.Unlock()

	for _, work := range mail {
		if err := work(); err != nil {
			return err
		}
	}
	// At least one step, so that checkpoints in quick succession cannot starve the records.
	for {
		if err := w.step(wake); err != nil || wake.Err() != nil {
			return err
		}
	}
}

func (w *worker) receive(wake context.Context) error {
	m, ok := w.inbox.take(wake)
	switch {
	case !ok:
		return nil
	case m.batch != nil:
		defer m.batch.release()
		return w.head.push(m.batch.records)
	case m.fence != nil:
		return w.fenceArrived(m.fence, m.fenced)
	default:
		return w.barrierArrived(*m.barrier)
	}
}

// barrierArrived aligns: the inbox holds a channel from its barrier until all have delivered theirs.
func (w *worker) barrierArrived(barrier engine.Barrier) error {
	if w.barriers++; w.barriers < len(w.inbox.channels) {
		return nil
	}
	w.barriers = 0
	w.inbox.releaseChannels()
	return w.head.passBarrier(barrier)
}
