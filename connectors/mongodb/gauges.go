package mongodb

import (
	"context"
	"time"

	"streamctl/engine"
)

const (
	lagInterval      = 250 * time.Millisecond
	headroomInterval = 10 * time.Second
)

// reportLag goes by the clock, so that lag climbs while everything is stuck.
func (r *reader) reportLag(gauge *lagGauge) {
	r.watchShards(lagInterval, func(p *position) {
		r.task.Monitor.SetLag(gauge.lag())
		for name := range p.Shards {
			r.task.Monitor.SetSplitLag(name, gauge.lagAt(name))
		}
	})
}

// reportHeadroom states how far each primary's oplog reaches back beyond the entry that a restart would need.
func (r *reader) reportHeadroom() {
	r.watchShards(headroomInterval, func(p *position) {
		for name, stored := range p.Shards {
			oldest, err := r.cluster.knownShard(name, stored.Hosts).oldestEntry(r.ctx)
			if err != nil {
				// The tailer reports a shard that cannot be reached.
				r.task.Log.Debug("measuring the oplog window failed", "shard", name, "error", err)
				continue
			}
			r.task.Monitor.SetHeadroom(name, stored.Resume.Time.Wall().Sub(oldest))
		}
	})
}

// watchShards calls report with the last snapshot's position until the reader is closed,
// and withdraws the figures of the shards that have left it.
func (r *reader) watchShards(interval time.Duration, report func(*position)) {
	for before := new(position); ; {
		p := r.snapshotted.Load()
		for name := range before.Shards {
			if _, stays := p.Shards[name]; !stays {
				r.task.Monitor.DropSplit(name)
			}
		}
		report(p)
		before = p
		if engine.Sleep(r.ctx, interval) != nil {
			return
		}
	}
}

// knownShard is shard, but leaves the hosts of a known one alone, since they may be newer.
func (c *cluster) knownShard(name string, hosts []string) *shard {
	c.mu.Lock()
	s := c.shards[name]
	c.mu.Unlock()
	if s == nil {
		return c.shard(name, hosts)
	}
	return s
}

// oldestEntry returns when the primary's oplog begins.
func (s *shard) oldestEntry(ctx context.Context) (at time.Time, err error) {
	err = s.onPrimary(ctx, func(primary *member) error {
		entry, err := primary.firstEntry(ctx, 0)
		at = entry.Time.Wall()
		return err
	})
	return at, err
}
