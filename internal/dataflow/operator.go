package dataflow

import (
	"io"
	"time"

	"streamctl/checkpoint"
	"streamctl/engine"
)

// operatorNode is one subtask of an operator.
type operatorNode struct {
	stage     *stage
	processor engine.Processor
	state     *keyedState // nil unless the operator is stateful
	maxWait   time.Duration
	flushDue  *time.Timer // nil while nothing has come in since the last flush
}

func (a *attempt) openOperator(step *Step, stages []*stage) error {
	traits := step.Operator.Traits()
	for _, s := range stages {
		n := &operatorNode{stage: s, maxWait: traits.MaxWait}
		var state engine.State
		if traits.Stateful {
			n.state = newKeyedState(groupsOf(s.subtask, step.Subtasks))
			if err := n.state.load(a.ctx, a.lease.Blobs(), a.from.Nodes[step.ID].Keyed); err != nil {
				return err
			}
			state = n.state
		}
		var err error
		if n.processor, err = step.Operator.Open(a.ctx, a.task(step), state); err != nil {
			return err
		}
		s.node, s.consumer = n, n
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
		n.flushDue = time.AfterFunc(n.maxWait, func() { n.stage.worker.post(n.stage.flush) })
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

func (n *operatorNode) snapshot(engine.Barrier, *engine.Output) (saved checkpoint.Node, err error) {
	if keeper, ok := n.processor.(engine.SplitProcessor); ok {
		splits, err := keeper.Snapshot()
		if err != nil {
			return saved, err
		}
		saved.Splits = splitMap(splits)
	}
	if n.state != nil {
		saved.Keyed, err = n.state.save(n.stage.attempt.ctx, n.stage.attempt.lease.Blobs())
	}
	return saved, err
}

func (n *operatorNode) close() error {
	n.stopTimer()
	if closer, ok := n.processor.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
