package mongodb

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"streamctl/engine"
	"streamctl/formats/oplog"
)

// A call waits for a no-op to commit, which takes 100 ms on a set of one member, or a round trip between regions.
// What is wanted meanwhile would wait for that call and then for its own, so further calls overlap a slow one.
const (
	overlapEvery    = 25 * time.Millisecond
	mostOverlapping = 3
)

// chaser repeats a call in the background until it has covered the highest time that is wanted.
type chaser struct {
	backoff *engine.Backoff
	// interval, if set, repeats the call even when nothing more is wanted.
	interval time.Duration
	// cover returns the time that it has covered, which is at least the one given. Its calls may overlap.
	cover func(context.Context, oplog.Time) (oplog.Time, error)

	wanted atomic.Uint64
	raised chan struct{}
}

func newChaser(backoff *engine.Backoff, interval time.Duration, cover func(context.Context, oplog.Time) (oplog.Time, error)) *chaser {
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
	var extras errgroup.Group
	extras.SetLimit(2 * mostOverlapping) // Those of the call before may still be open.
	ctx, cancel := context.WithCancel(ctx)
	defer extras.Wait() //nolint:errcheck // None returns an error.
	defer cancel()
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
			covered, err = c.coverWithExtras(ctx, &extras)
			return err
		})
		if err != nil {
			return err
		}
	}
}

// coverWithExtras makes one call. While that lasts, it starts an extra one now and then if more is wanted.
func (c *chaser) coverWithExtras(ctx context.Context, extras *errgroup.Group) (covered oplog.Time, err error) {
	asked, done := c.wanted.Load(), make(chan struct{})
	go func(t oplog.Time) {
		defer close(done)
		defer engine.Contain(&err)
		covered, err = c.cover(ctx, t)
	}(oplog.Time(asked))
	for ticks, left := time.Tick(overlapEvery), mostOverlapping; ; {
		select {
		case <-done:
			return covered, err
		case <-ticks:
		}
		wanted := c.wanted.Load()
		extra := func() error {
			_, _ = c.cover(ctx, oplog.Time(wanted)) // The next call of run covers that time again, and reports any fault.
			return nil
		}
		if wanted > asked && left > 0 && extras.TryGo(extra) {
			asked, left = wanted, left-1
		}
	}
}
