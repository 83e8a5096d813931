package dataflow

import (
	"context"

	"streamctl/engine"
	"streamctl/internal/keys"
)

// batchBytes is the size at which a batch is full.
const batchBytes = 256 << 10

// exchange is one subtask's end of an edge that leaves its goroutine. With
// several channels it routes by key group.
type exchange struct {
	channels []*channel
	filling  []*batch // per channel; empty between calls
	key      []byte
	// whole keeps the records that share a position in one batch.
	whole bool
}

// subtaskOf returns the owner of a key group. Each subtask has a contiguous range.
func subtaskOf(group, subtasks int) int { return group * subtasks / keys.Groups }

// groupsOf returns the first and last key group of a subtask.
func groupsOf(subtask, subtasks int) (first, last int) {
	start := func(i int) int { return (i*keys.Groups + subtasks - 1) / subtasks }
	return start(subtask), start(subtask+1) - 1
}

func (e *exchange) push(ctx context.Context, records []engine.Record) error {
	for i := range records {
		r := &records[i]
		target := e.target(r)
		if e.filling[target] == nil {
			e.filling[target] = newBatch()
		}
		b := e.filling[target]
		b.records = append(b.records, *r)
		if b.bytes += r.Size(); b.bytes >= batchBytes && (!e.whole || !continues(records, i)) {
			if err := e.dispatch(ctx, target); err != nil {
				return err
			}
		}
	}
	for target := range e.filling {
		if err := e.dispatch(ctx, target); err != nil {
			return err
		}
	}
	return nil
}

// continues reports whether the record after records[i] was read at the same place.
func continues(records []engine.Record, i int) bool {
	return i+1 < len(records) && records[i+1].Origin.Position == records[i].Origin.Position && records[i+1].Origin.Split == records[i].Origin.Split
}

func (e *exchange) target(r *engine.Record) int {
	if len(e.channels) == 1 {
		return 0
	}
	if r.Key.Missing() {
		// With no key to keep in order, keep the split in order.
		e.key = append(e.key[:0], r.Origin.Split...)
	} else {
		e.key = keys.Append(e.key[:0], r.Key)
	}
	return subtaskOf(keys.Group(e.key), len(e.channels))
}

func (e *exchange) dispatch(ctx context.Context, target int) error {
	b := e.filling[target]
	if b == nil {
		return nil
	}
	e.filling[target] = nil
	return e.channels[target].send(ctx, message{batch: b})
}

func (e *exchange) broadcast(ctx context.Context, m message) error {
	for _, c := range e.channels {
		if err := c.send(ctx, m); err != nil {
			return err
		}
	}
	return nil
}
