package checkpoint

// Barrier announces a checkpoint.
type Barrier struct {
	ID uint64
	// Final says that the job is stopping, so nothing staged should wait for more.
	Final bool
	// Ended says that every source has reached its end, so whatever waits for another record waits in vain.
	Ended bool
}

// Coordinator decides when checkpoints begin, when they are stored, and when
// the job is over. It does no I/O: each method takes one event and returns the
// next Action. One checkpoint is in flight at a time, and none is ever abandoned.
type Coordinator struct {
	subtasks int // how many must acknowledge a barrier
	readers  int // how many have not ended

	phase   phase
	barrier Barrier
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

// Action is what the runtime must do next.
type Action uint8

// The actions.
const (
	DoNothing Action = iota
	// DoTrigger sends Coordinator.Barrier into every source.
	DoTrigger
	// DoStore writes the checkpoint, then calls Stored.
	DoStore
	DoFinish
)

// NewCoordinator returns the coordinator of an attempt that starts from checkpoint lastID.
func NewCoordinator(lastID uint64, subtasks, readers int) *Coordinator {
	return &Coordinator{subtasks: subtasks, readers: readers, barrier: Barrier{ID: lastID}}
}

// Barrier returns that of the latest checkpoint to begin.
func (c *Coordinator) Barrier() Barrier { return c.barrier }

// Tick asks for a checkpoint.
func (c *Coordinator) Tick() Action {
	c.due = true
	return c.next()
}

// Drain asks for checkpoints until nothing is left to commit.
func (c *Coordinator) Drain() Action {
	c.stopping = true
	return c.next()
}

// ReaderEnded notes the end of one reader. The last one drains the job.
func (c *Coordinator) ReaderEnded() Action {
	if c.readers--; c.readers > 0 {
		return DoNothing
	}
	return c.Drain()
}

// Acknowledged notes one subtask's snapshot, and whether it holds staged work.
func (c *Coordinator) Acknowledged(staged bool) Action {
	c.staged = c.staged || staged
	if c.acks++; c.acks < c.subtasks {
		return DoNothing
	}
	c.phase = storing
	return DoStore
}

// Drained reports whether the checkpoint being stored leaves nothing to do.
func (c *Coordinator) Drained() bool { return c.barrier.Final && !c.staged }

// Stored notes that the checkpoint in flight is durable.
func (c *Coordinator) Stored() Action {
	if c.Drained() {
		c.phase = finished
		return DoFinish
	}
	c.phase = idle
	return c.next()
}

func (c *Coordinator) next() Action {
	if c.phase != idle || (!c.due && !c.stopping) {
		return DoNothing
	}
	c.phase, c.acks, c.staged, c.due = aligning, 0, false, false
	c.barrier = Barrier{ID: c.barrier.ID + 1, Final: c.stopping, Ended: c.readers == 0}
	return DoTrigger
}
