package verify

import (
	"context"
	"time"

	"streamctl/internal/durable"
	"streamctl/internal/retry"
)

// awaitJob returns once the job has delivered every change that the scan has seen, or is not going to.
func (c *check) awaitJob(ctx context.Context) error {
	const pause = 200 * time.Millisecond
	log := c.Log.With("node", c.flow.Sink.ID)
	log.Info("some keys differ; giving the job time to deliver them")
	var lastID, emittedAt uint64
	for movedAt := time.Now(); ; {
		c.progress("waiting for the job to deliver")
		latest, err := c.Latest(ctx)
		switch {
		case err != nil:
			return err
		case latest == nil, latest.Cluster != nil:
			log.Info("no checkpoint tells how far the job has come, so it gets a fixed time", "settle", c.Settle)
			return retry.Sleep(ctx, c.Settle)
		case latest.Drained:
			log.Info("the job is stopped, so changes since then count as differences")
			return nil
		case latest.ID != lastID:
			lastID, movedAt = latest.ID, time.Now()
		case time.Since(movedAt) > c.Interval+c.Settle:
			log.Warn("the job takes no checkpoints; it seems to be down or stuck, so changes that it has not delivered count as differences")
			return nil
		}
		emitted, err := c.emitted(latest)
		if err != nil {
			return err
		}
		if emitted && emittedAt == 0 {
			emittedAt = latest.ID
		}
		// What one checkpoint stages is committed before the next.
		if emitted && (len(latest.Nodes[c.flow.Sink.ID].Pending) == 0 || latest.ID > emittedAt) {
			return nil
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (c *check) emitted(latest *durable.Manifest) (bool, error) {
	for id, contents := range c.flow.contents {
		if emitted, err := contents.Emitted(latest.Nodes[id].Splits); !emitted {
			return false, err
		}
	}
	return true, nil
}
