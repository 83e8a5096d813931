package dataflow

import (
	"errors"
	"fmt"
	"slices"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/internal/durable"
)

// sinkNode is a sink's writer, and the second phase of its commits.
type sinkNode struct {
	stage   *stage
	writer  engine.Writer
	traits  engine.SinkTraits
	sources []string

	// pending stays in every checkpoint until it is committed and its rejects have gone downstream.
	pending []checkpoint.Committable
	// committed delivers the rejects once pending is committed. It is nil if no commit was started.
	committed chan []engine.Reject
}

var cures = map[engine.Op]string{
	engine.OpPatch:  "it holds only part of a row; put a cdc_merge with materialize: true in front",
	engine.OpUpdate: "it would be added as a new row; give the sink a key, or put a key_by in front",
	engine.OpDelete: "there is no key to delete by; give the sink a key, or put a key_by in front",
	engine.OpDDL:    "make the same change in the target by hand",
}

func (a *attempt) openSink(step *Step, stages []*stage) error {
	stored := a.from.Nodes[step.ID]
	restored := engine.Restored{State: stored.State, Held: stored.Held, Pending: stored.Pending, Drained: a.from.Drained, Blobs: a.lease.Blobs()}
	restored.AcceptGap = slices.Contains(a.job.options.AcceptGap, step.ID)
	writer, err := step.Sink.Open(stages[0].ctx, a.task(step), restored)
	if err != nil {
		return err
	}
	n := &sinkNode{stage: stages[0], writer: writer, traits: step.Sink.Traits(), pending: stored.Pending, sources: a.job.options.Share.sourcesOf(step)}
	n.stage.node, n.stage.consumer = n, n
	a.sinks = append(a.sinks, n)
	return nil
}

func (n *sinkNode) process(records []engine.Record, out *engine.Output) error {
	start := 0
	for i := range records {
		r := &records[i]
		if !slices.Contains(n.traits.Refuses, r.Op) {
			continue
		}
		reason := fmt.Errorf("this sink cannot apply the operation %s", r.Op)
		if cure := cures[r.Op]; cure != "" {
			reason = fmt.Errorf("%w: %s", reason, cure)
		}
		out.Reject(r, reason)
		if err := n.write(records[start:i], out); err != nil {
			return err
		}
		start = i + 1
	}
	return n.write(records[start:], out)
}

func (n *sinkNode) write(records []engine.Record, out *engine.Output) error {
	if len(records) == 0 {
		return nil
	}
	return n.writer.Write(n.stage.ctx, records, &out.Rejects)
}

func (*sinkNode) flush(*engine.Output) error { return nil }

func (n *sinkNode) snapshot(barrier engine.Barrier, out *engine.Output) (durable.Node, error) {
	ctx := n.stage.ctx
	if n.committed != nil {
		select {
		case rejected := <-n.committed:
			out.Rejected = append(out.Rejected, rejected...)
			n.pending, n.committed = nil, nil
		case <-ctx.Done():
			return durable.Node{}, ctx.Err()
		}
	}
	prepared, err := n.writer.Prepare(ctx, barrier, &out.Rejects)
	if err != nil {
		return durable.Node{}, err
	}
	n.pending = slices.Concat(n.pending, prepared.Staged)
	if _, commits := n.writer.(engine.Committer); len(n.pending) > 0 && !commits {
		return durable.Node{}, errors.New("there is staged output, but the sink has no way to commit it")
	}
	return durable.Node{
		State: prepared.State, Held: prepared.Held, Pending: n.pending,
		Sources: n.sources, Target: n.traits.Target, Guarantee: string(n.traits.Guarantee),
	}, nil
}

// startCommit is called by the coordinator between a checkpoint's storing and
// the next barrier, when the worker touches neither pending nor committed.
func (n *sinkNode) startCommit() {
	committer, commits := n.writer.(engine.Committer)
	if !commits || len(n.pending) == 0 {
		return
	}
	a, pending, committed := n.stage.attempt, n.pending, make(chan []engine.Reject, 1)
	n.committed = committed
	a.spawn(func() error {
		var rejects engine.Rejects
		for _, staged := range pending {
			if err := committer.Commit(n.stage.ctx, staged, &rejects); err != nil {
				return n.stage.step.blame(err)
			}
		}
		committed <- rejects.Rejected
		return nil
	})
}

func (n *sinkNode) close() error { return n.writer.Close() }
