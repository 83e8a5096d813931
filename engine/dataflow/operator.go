package dataflow

import (
	"errors"
	"io"
	"time"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/internal/keyedstate"
)

// operatorNode is one subtask of an operator.
type operatorNode struct {
	subtask   *subtask
	processor engine.Processor
	state     *keyedstate.State // nil unless the operator is stateful
	maxWait   time.Duration
	flushDue  *time.Timer // nil while nothing has come in since the last flush
	// lasting is the part of a snapshot that never changes.
	lasting checkpoint.Node
}

func (a *attempt) openOperator(step *Step, subtasks []*subtask) error {
	traits := step.Operator.Traits()
	task := a.task(step)
	lasting := a.pastOf(step)
	keyed := a.from.Nodes[step.ID].Keyed
	if step.Added {
		kept := a.from.Nodes[step.ID].Stores == traits.Stores
		if task.Incomplete = a.incomplete(step, kept); !kept {
			keyed = nil // Some fields of a row must not pass for others, or for all.
		}
		lasting.Stores, lasting.Incomplete = traits.Stores, task.Incomplete
	}
	space := keyedstate.NewSpace(a.job.options.WorkingDir, step.Subtasks, task.Slots, task.Log)
	a.spaces = append(a.spaces, space)
	for _, s := range subtasks {
		n := &operatorNode{subtask: s, maxWait: traits.MaxWait, lasting: lasting}
		s.node, s.consumer, s.maxBatch = n, n, traits.MaxBatch
		var state engine.State
		var err error
		if traits.Stateful {
			groups := keyedstate.Share(task.Slot*step.Subtasks+s.index, task.Slots*step.Subtasks)
			if n.state, err = space.Open(s.ctx, groups, a.lease.Blobs(), keyed); err != nil {
				return err
			}
			state = n.state
		}
		processor, err := step.Operator.Open(s.ctx, task, state)
		if err != nil {
			return err
		}
		n.processor = processor
		if keeper, ok := n.processor.(engine.SplitProcessor); ok {
			var splits []engine.Split
			for id, position := range a.from.Nodes[step.ID].Splits {
				splits = append(splits, engine.Split{ID: id, Position: position})
			}
			if err := keeper.Restore(splits); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *operatorNode) process(records []engine.Record, out *engine.Output) error {
	if n.maxWait > 0 && n.flushDue == nil {
		n.flushDue = time.AfterFunc(n.maxWait, func() { n.subtask.worker.post(n.subtask.flush) })
	}
	return n.processor.Process(records, out)
}

func (n *operatorNode) flush(out *engine.Output) error {
	n.stopTimer()
	return n.processor.Flush(out)
}

func (n *operatorNode) stopTimer() {
	if n.flushDue != nil {
		n.flushDue.Stop()
		n.flushDue = nil
	}
}

func (n *operatorNode) snapshot(barrier engine.Barrier, out *engine.Output) (saved checkpoint.Node, err error) {
	if ender, ok := n.processor.(engine.Ender); ok && barrier.Ended {
		if err := ender.End(out); err != nil {
			return saved, err
		}
	}
	saved = n.lasting
	if keeper, ok := n.processor.(engine.SplitProcessor); ok {
		splits, err := keeper.Snapshot()
		if err != nil {
			return saved, err
		}
		saved.Splits = splitMap(splits)
	}
	if n.state != nil {
		saved.Keyed, err = n.state.Save()
	}
	return saved, err
}

func (n *operatorNode) close() (err error) {
	n.stopTimer()
	if closer, ok := n.processor.(io.Closer); ok {
		err = closer.Close()
	}
	if n.state != nil {
		err = errors.Join(err, n.state.Close())
	}
	return err
}
