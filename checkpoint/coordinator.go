package checkpoint

// Barrier announces a checkpoint.
type Barrier struct {
	// ID rises from each barrier to the next. Those of an idle job are not stored, so a restart may use their ids again.
	ID uint64
	// Early says that the checkpoint comes ahead of the interval only because some output waits for it. That can be
	// many times a second, so a sink whose commits are costly may keep its work open. One in each interval is not early.
	Early bool
	// Final says that the job is stopping, so nothing staged should wait for more.
	Final bool
	// Ended says that every source has reached its end, so whatever waits for another record waits in vain.
	Ended bool
}

// Coordinator decides when a checkpoint that is due can begin, when it is stored, and
// when the job is over. It does no I/O: each method takes one event and returns the
// next Action. One checkpoint is in flight at a time, and none is ever abandoned.
type Coordinator struct {
	subtasks int // how many must acknowledge a barrier
	readers  int // how many have not ended

	phase   phase
	barrier Barrier
	acks    int
	staged  bool // the checkpoint in flight holds work to commit
	asked   bool // the checkpoint in flight was requested
	// requested remembers a request that came while a checkpoint was in flight.
	requested bool
	stopping  bool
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

// Due notes that the Schedule calls for a checkpoint.
func (c *Coordinator) Due(early bool) Action {
	if c.phase != idle {
		return DoNothing
	}
	return c.begin(early)
}

// Request asks for a checkpoint that begins after this call, as soon as it can.
func (c *Coordinator) Request() Action {
	c.requested = true
	return c.next()
}

// Drain asks for checkpoints until nothing is left to commit.
func (c *Coordinator) Drain() Action {
	c.stopping = true
	return c.next()
}

// ReaderEnded notes the end of one reader. The last one drains the job.
func (c *Coordinator) ReaderEnded() Action {
	c.readers--
	if c.readers > 0 {
		return DoNothing
	}
	return c.Drain()
}

// Acknowledged notes one subtask's snapshot, and whether it holds staged work.
func (c *Coordinator) Acknowledged(staged bool) Action {
	c.staged = c.staged || staged
	c.acks++
	if c.acks < c.subtasks {
		return DoNothing
	}
	c.phase = storing
	return DoStore
}

// Drained reports whether the checkpoint being stored leaves nothing to do.
func (c *Coordinator) Drained() bool { return c.barrier.Final && !c.staged }

// MustStore reports whether the checkpoint in flight is to be written even if it holds the same as the last.
func (c *Coordinator) MustStore() bool { return c.asked || c.barrier.Final }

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
	if c.phase != idle || (!c.requested && !c.stopping) {
		return DoNothing
	}
	return c.begin(false)
}

func (c *Coordinator) begin(early bool) Action {
	c.phase, c.acks, c.staged = aligning, 0, false
	c.asked, c.requested = c.requested, false
	c.barrier = Barrier{ID: c.barrier.ID + 1, Early: early, Final: c.stopping, Ended: c.readers == 0}
	return DoTrigger
}
