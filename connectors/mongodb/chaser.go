package mongodb

import (
	"context"
	"sync/atomic"
	"time"

	"streamctl/internal/oplog"
	"streamctl/internal/retry"
)

// chaser repeats a call in the background until it has covered the highest time that is wanted.
type chaser struct {
	backoff *retry.Backoff
	// interval, if set, repeats the call even when nothing more is wanted.
	interval time.Duration
	// cover returns the time that it has covered, which is at least the one given.
	cover func(context.Context, oplog.Time) (oplog.Time, error)

	wanted atomic.Uint64
	raised chan struct{}
}

func newChaser(backoff *retry.Backoff, interval time.Duration, cover func(context.Context, oplog.Time) (oplog.Time, error)) *chaser {
	return &chaser{backoff: backoff, interval: interval, cover: cover, raised: make(chan struct{}, 1)}
}

// want must be called from one goroutine only.
func (c *chaser) want(t oplog.Time) {
	if uint64(t) > c.wanted.Load() {
		c.wanted.Store(uint64(t))
		select {
		case c.raised <- struct{}{}:
		default:
		}
	}
}

func (c *chaser) run(ctx context.Context) error {
	ticks := time.Tick(c.interval)
	for covered := oplog.Time(0); ; {
		select {
		case <-ticks:
		case <-c.raised:
			if oplog.Time(c.wanted.Load()) <= covered {
				continue
			}
		case <-ctx.Done():
			return ctx.Err()
		}
		err := c.backoff.Persist(ctx, func() (err error) {
			covered, err = c.cover(ctx, oplog.Time(c.wanted.Load()))
			return err
		})
		if err != nil {
			return err
		}
	}
}
