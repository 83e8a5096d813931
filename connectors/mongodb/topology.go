package mongodb

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"streamctl/engine"
	"streamctl/formats/oplog"
)

// listing is the shards at some time from asOf to answered.
type listing struct {
	shards         []shardInfo
	asOf, answered oplog.Time
}

func (c *cluster) takeListing(ctx context.Context) (listing, error) {
	shards, asOf, err := c.listShards(ctx)
	return listing{shards, asOf, c.clock.now()}, err
}

// mayFollow reports whether l is safe to apply after another. Where two overlap and differ,
// either could be the older, and a shard that has just joined would seem to have left.
func (l listing) mayFollow(earlier listing) bool {
	same := func(a, b shardInfo) bool {
		return a.name == b.name && a.changed == b.changed && slices.Equal(a.hosts, b.hosts)
	}
	return l.asOf >= earlier.answered || l.asOf >= earlier.asOf && slices.EqualFunc(l.shards, earlier.shards, same)
}

// applyListing follows shards that join or leave. The frontier never passes a
// time before the shards as of that time are known: a new one gives no other sign.
func (o *oplogs) applyListing(l listing) error {
	if !l.mayFollow(o.applied) {
		return nil // Another comes within listingInterval.
	}
	o.applied = listing{l.shards, l.asOf, max(l.answered, o.applied.answered)}
	// No list is read while the job is stopped, copies, or waits for a sink.
	if l.asOf.Wall().Sub(o.position.Listed.Wall()) > listingInterval {
		err := engine.NewBackoff(o.task.Log, "reading the history of shards").Persist(o.ctx, func() error { return o.cluster.checkPassingShards(o.ctx, o.position) })
		if err != nil {
			return err
		}
	}
	someoneLeft := false
	for name, f := range o.feeds {
		if i := slices.IndexFunc(l.shards, func(s shardInfo) bool { return s.name == name }); i >= 0 {
			f.shard.setSeeds(l.shards[i].hosts)
			continue
		}
		someoneLeft = true
		if err := o.noteDeparture(f); err != nil {
			return err
		}
	}
	for _, info := range l.shards {
		if o.feeds[info.name] != nil {
			continue
		}
		// A departure overwrites the time of joining. The frontier is before it in any case.
		from := max(info.changed, o.position.Frontier)
		if someoneLeft {
			from = o.position.Frontier
		}
		if err := engine.NewBackoff(o.task.Log, "opening a new shard").Persist(o.ctx, func() error { return o.admit(info, from) }); err != nil {
			return err
		}
		o.task.Log.Info("following a new shard", "shard", info.name)
	}
	o.position.Listed = l.asOf
	if len(o.position.Copies) > 0 {
		return errCopyNeeded
	}
	return nil
}

func (o *oplogs) admit(info shardInfo, from oplog.Time) error {
	stored, err := o.cluster.shard(info.name, info.hosts).positionBefore(o.ctx, from)
	if err != nil {
		return err
	}
	brought, err := o.cluster.broughtAlong(o.ctx, info)
	if err != nil {
		return err
	}
	for _, table := range brought {
		o.position.copyLater(table)
	}
	stored.Joined = from
	o.position.Shards[info.name] = stored
	o.openFeed(info.name)
	return nil
}

// broughtAlong returns the selected collections that a shard may have held before it joined.
func (c *cluster) broughtAlong(ctx context.Context, info shardInfo) ([]engine.Table, error) {
	if c.config.Emit == emitEntries {
		return nil, nil
	}
	databases, err := c.router.all(ctx, "config", bson.D{field("find", "databases"), majorityAfter(c.clock.now())})
	if err != nil {
		return nil, err
	}
	homed := map[string]bool{}
	for _, db := range databases {
		cameWithShard := oplog.TimeOf(db.Get("version").Get("timestamp")) == info.changed
		homed[db.Get("_id").Text()] = cameWithShard || db.Get("primary").Text() == info.name
	}
	tables, err := c.collections(ctx)
	return slices.DeleteFunc(tables, func(t engine.Table) bool { return !homed[t.DB] }), err
}

// noteDeparture finds where the log of a removed shard ends. All its data had moved away by then.
func (o *oplogs) noteDeparture(f *feed) error {
	if f.last != endOfTime {
		return nil
	}
	return engine.NewBackoff(f.shard.log, "reading a removed shard to its end (start it again if it is down; if it is gone for good, the job must start over)").Persist(o.ctx, func() error {
		_, hello, err := f.shard.findPrimary(o.ctx)
		if err != nil {
			return fmt.Errorf("shard %s has left the cluster: %w", f.shard.name, err)
		}
		f.last = committedThrough(hello).Time
		return nil
	})
}

// retireFeed drops a removed shard whose every change has been emitted, and reports whether there was one.
func (o *oplogs) retireFeed() bool {
	for name, f := range o.feeds {
		if f.lane.watermark() >= f.last && len(f.lane.queue) == 0 {
			f.stop()
			o.merger.removeLane(f.lane)
			delete(o.feeds, name)
			delete(o.position.Shards, name)
			o.task.Log.Info("a removed shard has been read to its end", "shard", name)
			return true
		}
	}
	return false
}
