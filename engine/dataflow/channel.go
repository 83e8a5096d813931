package dataflow

import (
	"context"
	"sync"
	"unsafe"

	"streamctl/engine"
)

// inboxBytes bounds the records that wait for one worker. Each channel may
// exceed its share by one batch, so a record of any size gets through.
const inboxBytes = 2 << 20

// message is a batch, a barrier, or a fence with its records.
type message struct {
	batch   *batch
	barrier *engine.Barrier
	fence   *fence
	fenced  []engine.Record
}

type batch struct {
	records []engine.Record
	bytes   int
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch {
	b, _ := batches.Get().(*batch)
	return b
}

// mostAdopted is the largest capacity of a slice that may become a batch. A channel counts records, not capacity, and the
// pool passes slices round, so that in time every batch in flight would otherwise be as large as a node's largest output.
const mostAdopted = 2 * batchBytes / int(unsafe.Sizeof(engine.Record{}))

// adopt makes a batch of records without copying them, and leaves an empty slice in their place.
func adopt(records *[]engine.Record, bytes int) *batch {
	b := newBatch()
	b.records, *records, b.bytes = *records, b.records, bytes
	return b
}

func (b *batch) release() {
	clear(b.records)
	b.records, b.bytes = b.records[:0], 0
	batches.Put(b)
}

// inbox is the receiving end of a worker's channels.
type inbox struct {
	mu       sync.Mutex
	channels []*channel
	turn     int
	arrived  chan struct{}
}

// channel carries messages, in order, from one subtask to one worker.
type channel struct {
	to    *worker
	queue []message
	bytes int
	held  bool
	freed chan struct{}
}

func newInbox() *inbox { return &inbox{arrived: make(chan struct{}, 1)} }

func (in *inbox) newChannel(to *worker) *channel {
	c := &channel{to: to, freed: make(chan struct{}, 1)}
	in.channels = append(in.channels, c)
	return c
}

// send waits while the channel is full. Barriers and fences take no room.
func (c *channel) send(ctx context.Context, m message) error {
	for !c.offer(m) {
		select {
		case <-c.freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	signal(c.to.inbox.arrived)
	return nil
}

func (c *channel) offer(m message) bool {
	in := c.to.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if m.batch != nil {
		if c.bytes >= inboxBytes/len(in.channels) {
			return false
		}
		c.bytes += m.batch.bytes
	}
	c.queue = append(c.queue, m)
	return true
}

// take waits for a message on a channel that is not held. It returns false if ctx ends first.
func (in *inbox) take(ctx context.Context) (message, bool) {
	for {
		if m, ok := in.poll(); ok {
			return m, true
		}
		select {
		case <-in.arrived:
		case <-ctx.Done():
			return message{}, false
		}
	}
}

func (in *inbox) poll() (message, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for range in.channels {
		in.turn = (in.turn + 1) % len(in.channels)
		c := in.channels[in.turn]
		if c.held || len(c.queue) == 0 {
			continue
		}
		m := c.queue[0]
		c.queue[0], c.queue = message{}, c.queue[1:]
		c.held = m.barrier != nil
		if m.batch != nil {
			c.bytes -= m.batch.bytes
			signal(c.freed)
		}
		return m, true
	}
	return message{}, false
}

func (in *inbox) releaseChannels() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, c := range in.channels {
		c.held = false
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
