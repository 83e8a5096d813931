package dataflow

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"streamctl/checkpoint"
	"streamctl/engine"
)

// sourceNode is one reader of a source.
type sourceNode struct {
	subtask *subtask
	reader  engine.Reader
	// mayPoll is false until the reader's positions are stored, and again after a final barrier.
	mayPoll        bool
	ended, stopped bool
	emitted        bool
	limiter        limiter
	// lastSnapshot is also read by the assigner.
	lastSnapshot atomic.Pointer[[]engine.Split]
}

func (a *attempt) openSource(step *Step, subtasks []*subtask) error {
	ctx, task, stored := subtasks[0].ctx, a.task(step), a.from.Nodes[step.ID]
	ids, err := step.Source.Discover(ctx, task)
	if err != nil {
		return err
	}
	if !task.Resumed && !step.Relay {
		if stored.Splits, err = a.positionsInTarget(step, ids); err != nil {
			return err
		}
		task.Resumed = len(stored.Splits) > 0
		stored.Started = task.Resumed
	}
	splits := &assigner{attempt: a, step: step, assigned: map[string]bool{}}
	for _, s := range subtasks {
		task.Monitor = s.meter
		reader, err := step.Source.Open(ctx, task)
		if err != nil {
			return err
		}
		n := &sourceNode{subtask: s, reader: reader, emitted: stored.Started, limiter: limiter{a.job.options.Until[step.ID], map[string]bool{}}}
		s.node, s.worker.step = n, n.poll
		splits.readers = append(splits.readers, n)
	}
	a.sources = append(a.sources, splits.readers...)
	if err := splits.start(ctx, task, slices.Concat(ids, slices.Sorted(maps.Keys(stored.Splits))), stored.Splits); err != nil {
		return err
	}
	if every := step.Source.Traits().Rediscover; every > 0 && !task.Once {
		a.spawn(func() error { return step.blame(splits.rediscover(ctx, task, every)) })
	}
	return nil
}

func (n *sourceNode) poll(wake context.Context) error {
	if !n.mayPoll || n.ended {
		<-wake.Done()
		return nil
	}
	s := n.subtask
	s.meter.setHeldSince(time.Time{})
	err := n.reader.Poll(wake, &s.out)
	n.ended = err == io.EOF //nolint:errorlint // A wrapped EOF is a broken connection, not the end of the data.
	if !n.ended {
		s.meter.setHeldSince(time.Now())
	}
	interrupted := wake.Err() != nil && errors.Is(err, wake.Err())
	if err != nil && !n.ended && !interrupted {
		return s.step.blame(err)
	}
	if n.limiter.trim(&s.out, *n.lastSnapshot.Load()); !s.step.Relay {
		n.signOutput()
	}
	n.emitted = n.emitted || len(s.out.Records) > 0
	s.meter.node.budget.handled(len(s.out.Records) + len(s.out.Rejected))
	if err := s.deliver(); err != nil {
		return err
	}
	if n.ended {
		s.attempt.ended <- struct{}{}
	}
	return nil
}

func (n *sourceNode) signOutput() {
	s := n.subtask
	for i := range s.out.Records {
		s.out.Records[i].Origin.Source = s.step.ID
	}
	for i := range s.out.Rejected {
		s.out.Rejected[i].Record.Origin.Source = s.step.ID
	}
}

// inject may be called from any goroutine.
func (n *sourceNode) inject(barrier engine.Barrier) {
	n.subtask.worker.post(func() error {
		if barrier.Final {
			n.mayPoll, n.stopped = false, true
		}
		return n.subtask.passBarrier(barrier)
	})
}

// announceDurable may be called from any goroutine. After the job's last
// checkpoint it waits, so that the notice is not lost in the shutdown.
func (n *sourceNode) announceDurable(last bool) {
	ctx, told := n.subtask.attempt.ctx, make(chan struct{})
	n.subtask.worker.post(func() error {
		defer close(told)
		n.mayPoll = !n.stopped
		if reader, ok := n.reader.(engine.DurableReader); ok && !n.subtask.attempt.job.options.Rehearsal {
			reader.Durable(ctx, *n.lastSnapshot.Load())
		}
		return nil
	})
	if last {
		select {
		case <-told:
		case <-ctx.Done():
		}
	}
}

func (n *sourceNode) snapshot(engine.Barrier, *engine.Output) (checkpoint.Node, error) {
	splits, err := n.reader.Snapshot()
	n.limiter.clamp(splits)
	n.lastSnapshot.Store(&splits)
	return checkpoint.Node{Splits: splitMap(splits), Started: n.emitted}, err
}

func splitMap(splits []engine.Split) map[string][]byte {
	positions := make(map[string][]byte, len(splits))
	for _, split := range splits {
		positions[split.ID] = split.Position
	}
	return positions
}

func (n *sourceNode) close() error { return n.reader.Close() }
