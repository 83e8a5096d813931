package dataflow

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"streamctl/checkpoint"
)

// coordinate feeds events to the coordinator and does what it says.
func (a *attempt) coordinate() error {
	options := &a.job.options
	c := checkpoint.NewCoordinator(a.from.ID, len(a.subtasks), len(a.sources))
	interval, overdue := time.NewTimer(options.Interval), time.NewTicker(options.Timeout)
	defer interval.Stop()
	defer overdue.Stop()
	draining := a.job.draining.Done()
	var collected []snapshot
	again := false

	// The first checkpoint stores where each source starts, before any of them is polled.
	begin := c.Tick
	if options.Share.Halted {
		begin = c.Drain
	}
	next := begin()
	for {
		switch next {
		case checkpoint.DoTrigger:
			collected = collected[:0]
			a.job.meters.checkpointBegun()
			interval.Reset(options.Interval)
			overdue.Reset(options.Timeout)
			barrier := c.Barrier()
			barrier.Ended = barrier.Ended && !options.Interlude && !options.Unended
			for _, source := range a.sources {
				source.inject(barrier)
			}
		case checkpoint.DoStore:
			overdue.Stop()
			if err := a.store(c, collected); err != nil {
				return err
			}
			next = c.Stored()
			continue
		case checkpoint.DoFinish:
			if again && a.job.draining.Err() == nil {
				return errRestart
			}
			return nil
		case checkpoint.DoNothing:
		}

		next = checkpoint.DoNothing
		select {
		case s := <-a.snapshots:
			collected = append(collected, s)
			next = c.Acknowledged(len(s.node.Pending)+len(s.node.Delayed) > 0)
		case <-interval.C:
			next = c.Tick()
		case <-a.job.checkpointWanted:
			next = c.Tick()
		case <-a.ended:
			next = c.ReaderEnded()
		case <-draining:
			draining, next = nil, c.Drain()
		case <-a.redeal:
			again, next = !options.Share.Halted, c.Drain()
		case <-overdue.C:
			options.Log.Warn("a checkpoint is overdue; the job goes on waiting for it",
				"checkpoint", c.Barrier().ID, "timeout", options.Timeout, "waiting_for", a.missing(collected))
		case <-a.ctx.Done():
			return a.ctx.Err()
		}
	}
}

func (a *attempt) missing(collected []snapshot) []string {
	var ids []string
	for _, s := range a.subtasks {
		if !slices.ContainsFunc(collected, func(c snapshot) bool { return c.subtask == s }) {
			ids = append(ids, s.step.ID)
		}
	}
	return slices.Compact(ids)
}

// store makes a checkpoint durable, and only then tells the nodes.
func (a *attempt) store(c *checkpoint.Coordinator, collected []snapshot) error {
	job := a.job
	m := &checkpoint.Manifest{
		ID: c.Barrier().ID, Pipeline: job.options.Pipeline, Lineage: a.from.Lineage, OwnerBase: a.from.OwnerBase,
		Time: time.Now().UTC(), Drained: c.Drained(), Spent: job.spentAfter(a.from), Nodes: a.mergeSubtasks(collected),
	}
	if err := a.lease.Commit(a.ctx, m); err != nil {
		return err
	}
	job.meters.checkpointed(m)
	job.options.Log.Debug("checkpoint stored", "checkpoint", m.ID)
	switch {
	case !job.started:
		job.started = true
		job.options.Log.Info("running", "pipeline", m.Pipeline, "resumed", len(a.from.Nodes) > 0)
	case m.ID > a.from.ID+1:
		job.backoff.Succeeded()
	}

	for _, sink := range a.sinks {
		sink.startCommit()
		sink.releaseDelayed()
	}
	for _, source := range a.sources {
		source.announceDurable(m.Drained)
	}
	return nil
}

func (a *attempt) mergeSubtasks(collected []snapshot) map[string]checkpoint.Node {
	slices.SortFunc(collected, func(a, b snapshot) int { return cmp.Compare(a.subtask.index, b.subtask.index) })
	nodes := map[string]checkpoint.Node{}
	for _, s := range collected {
		node, seen := nodes[s.subtask.step.ID]
		if seen {
			maps.Copy(node.Splits, s.node.Splits)
			node.Started = node.Started || s.node.Started
			node.Keyed = append(node.Keyed, s.node.Keyed...)
		} else {
			node = s.node
			node.Type = s.subtask.step.storedType()
			if s.subtask.step.Operator != nil && node.Splits != nil {
				// A split that has been quiet since the restore is in no subtask's snapshot.
				node.Splits = map[string][]byte{}
				maps.Copy(node.Splits, a.from.Nodes[s.subtask.step.ID].Splits)
				maps.Copy(node.Splits, s.node.Splits)
			}
		}
		nodes[s.subtask.step.ID] = node
	}
	return nodes
}
