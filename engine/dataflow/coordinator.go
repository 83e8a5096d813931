package dataflow

import "streamctl/engine"

// coordinator decides when checkpoints begin, when they are stored, and when
// the job is over. It does no I/O: each method takes one event and returns the
// next action. One checkpoint is in flight at a time, and none is ever abandoned.
type coordinator struct {
	stages  int // how many must acknowledge a barrier
	readers int // how many have not ended

	phase   phase
	barrier engine.Barrier
	acks    int
	staged  bool // the checkpoint in flight holds work to commit
	// due remembers a tick that came while a checkpoint was in flight.
	due      bool
	stopping bool
}

type phase uint8

const (
	idle phase = iota
	aligning
	storing
	finished
)

type action uint8

const (
	doNothing action = iota
	// doTrigger sends coordinator.barrier into every source.
	doTrigger
	// doStore writes the checkpoint, then calls stored.
	doStore
	doFinish
)

func newCoordinator(lastID uint64, stages, readers int) *coordinator {
	return &coordinator{stages: stages, readers: readers, barrier: engine.Barrier{ID: lastID}}
}

func (c *coordinator) tick() action {
	c.due = true
	return c.next()
}

func (c *coordinator) drain() action {
	c.stopping = true
	return c.next()
}

func (c *coordinator) readerEnded() action {
	if c.readers--; c.readers > 0 {
		return doNothing
	}
	return c.drain()
}

// acknowledged notes one stage's snapshot, and whether it holds staged work.
func (c *coordinator) acknowledged(staged bool) action {
	c.staged = c.staged || staged
	if c.acks++; c.acks < c.stages {
		return doNothing
	}
	c.phase = storing
	return doStore
}

// drained reports whether the checkpoint being stored leaves nothing to do.
func (c *coordinator) drained() bool { return c.barrier.Final && !c.staged }

func (c *coordinator) stored() action {
	if c.drained() {
		c.phase = finished
		return doFinish
	}
	c.phase = idle
	return c.next()
}

func (c *coordinator) next() action {
	if c.phase != idle || (!c.due && !c.stopping) {
		return doNothing
	}
	c.phase, c.acks, c.staged, c.due = aligning, 0, false, false
	c.barrier = engine.Barrier{ID: c.barrier.ID + 1, Final: c.stopping, Ended: c.readers == 0}
	return doTrigger
}
