package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"streamctl/engine"
	"streamctl/formats/oplog"
)

// transactionMargin is how long before a given start time the log is read, to
// catch the first entries of transactions that commit after it. MongoDB ends a
// transaction after one minute by default.
const transactionMargin = 2 * time.Minute

// firstPosition resolves the config's start.
func (c *cluster) firstPosition(ctx context.Context) (*position, error) {
	from := c.config.Start
	if from.kind == startSnapshot && c.config.Emit == emitEntries {
		from.kind = startEarliest // The entries that exist are the snapshot.
	}
	now, err := c.now(ctx)
	if err != nil {
		return nil, err
	}
	p := &position{Version: positionVersion, selection: c.config.selection(), Frontier: now}
	switch from.kind {
	case startEarliest:
		p.Frontier = 0
	case startAtTime:
		if from.at.After(time.Now()) && from.at.After(now.Wall()) {
			return nil, fmt.Errorf("start is %s, which is in the future; give a past time, or latest", from.at.Format(time.RFC3339))
		}
		p.Frontier = min(oplog.TimeAt(from.at)-1, now)
	default:
	}
	if c.config.Mode != modeChangeStream {
		if err := c.placeShards(ctx, p, from.kind); err != nil {
			return nil, err
		}
	}
	tables, err := c.collections(ctx)
	if err != nil {
		return nil, err
	}
	c.warnOfUnmatched(tables)
	if from.kind == startSnapshot {
		for _, table := range tables {
			p.Copies = append(p.Copies, copyTask{Namespace: table.String()})
		}
	}
	return p, nil
}

func (c *cluster) placeShards(ctx context.Context, p *position, kind startKind) error {
	p.Shards, p.Listed = map[string]shardPosition{}, c.clock.now()
	fromNow := kind == startSnapshot || kind == startLatest
	err := c.eachShard(ctx, func(s *shard) (err error) {
		if fromNow {
			p.Shards[s.name], err = s.currentPosition(ctx)
		} else {
			p.Shards[s.name], err = s.positionBefore(ctx, p.Frontier)
		}
		return err
	})
	if err != nil || !fromNow {
		return err
	}
	// Taken last, so that it lies after any transaction that committed while the shards were asked.
	p.Frontier = c.clock.now()
	return c.eachShard(ctx, func(s *shard) error { return s.advanceTo(ctx, p.Frontier) })
}

func (s *shard) positionAt(ctx context.Context, resume oplog.OpTime) (shardPosition, error) {
	roster, err := s.currentRoster(ctx)
	return shardPosition{SetID: roster.setID, Hosts: hostsOf(roster.members), Resume: resume}, err
}

// currentPosition returns the last committed entry, or the first one of the oldest open transaction.
func (s *shard) currentPosition(ctx context.Context) (shardPosition, error) {
	primary, hello, err := s.findPrimary(ctx)
	if err != nil {
		return shardPosition{}, err
	}
	resume := committedThrough(hello)
	if resume.Time == 0 {
		return shardPosition{}, engine.Passing(fmt.Errorf("%s has no entry that a majority holds yet", s.name))
	}
	open, err := primary.all(ctx, "config", bson.D{
		field("find", "transactions"),
		field("filter", bson.D{field("state", bson.D{field("$in", bson.A{"prepared", "inProgress"})})}),
	})
	if err != nil {
		return shardPosition{}, err
	}
	for _, txn := range open {
		if first := oplog.OpTimeOf(txn.Get("startOpTime")); first.Time != 0 && first.Time < resume.Time {
			resume = first
		}
	}
	return s.positionAt(ctx, resume)
}

// positionBefore returns an entry from which every change after t can be read. For zero, it is the oldest entry.
func (s *shard) positionBefore(ctx context.Context, t oplog.Time) (shardPosition, error) {
	primary, hello, err := s.findPrimary(ctx)
	if err != nil {
		return shardPosition{}, err
	}
	oldest, err := primary.firstEntry(ctx, 0)
	if err != nil {
		return shardPosition{}, err
	}
	if t != 0 && oldest.Time > t+1 && !oldest.StartsSet() {
		return shardPosition{}, fmt.Errorf("%w: the changes of %s are needed from %s, but its oplog begins at %s. %s with start: snapshot",
			errHistoryLost, s.name, t+1, oldest.Time, startOver)
	}
	first, err := primary.firstEntry(ctx, min(oplog.TimeAt(t.Wall().Add(-transactionMargin)), committedThrough(hello).Time))
	if err != nil {
		return shardPosition{}, err
	}
	return s.positionAt(ctx, first.OpTime)
}

// restoredPosition fits a stored position to the config and the cluster as they are now.
func (c *cluster) restoredPosition(ctx context.Context, stored []byte) (*position, error) {
	p, err := decodePosition(stored)
	if err != nil {
		return nil, err
	}
	if c.config.Mode == modeChangeStream {
		p.Shards = nil
	} else if err := c.checkShards(ctx, p); err != nil {
		return nil, err
	}
	tables, err := c.collections(ctx)
	if err != nil {
		return nil, err
	}
	before, selected := p.selection, c.config.selection()
	p.selection = selected
	p.Copies = slices.DeleteFunc(p.Copies, func(task copyTask) bool {
		return c.config.Emit == emitEntries || !selected.has(oplog.TableOf(task.Namespace))
	})
	if !before.equal(selected) {
		c.warnOfUnmatched(tables)
	}
	if c.config.Emit != emitEntries {
		c.scheduleNewlySelected(p, before, tables)
	}
	return p, nil
}

func (c *cluster) scheduleNewlySelected(p *position, before selection, tables []engine.Table) {
	for _, table := range tables {
		if !before.has(table) {
			c.log.Info("a collection is newly included and will be copied", "collection", table.String())
			p.copyLater(table)
		}
	}
	// The sinks still hold what was deleted while such a collection was left out.
	wasSelected := func(ns string) bool {
		return slices.ContainsFunc(p.Former, func(s selection) bool { return s.has(oplog.TableOf(ns)) })
	}
	for i := range p.Copies {
		task := &p.Copies[i]
		task.Replaces = task.Replaces || (!before.has(oplog.TableOf(task.Namespace)) && wasSelected(task.Namespace))
	}
	if !before.equal(p.selection) && !slices.ContainsFunc(p.Former, before.equal) {
		p.Former = append(slices.Clone(p.Former), before)
	}
}

// checkShards makes sure that a position belongs to this cluster, before any copy goes on from it.
func (c *cluster) checkShards(ctx context.Context, p *position) error {
	if len(p.Shards) == 0 {
		return errors.New("the checkpoint was made with mode: change_stream, and holds no oplog positions; put the mode back. " + startOver)
	}
	known := 0
	err := c.eachShard(ctx, func(s *shard) error {
		roster, err := s.currentRoster(ctx)
		stored, isKnown := p.Shards[s.name]
		if err == nil && isKnown && stored.SetID == roster.setID {
			known++
		} else if err == nil && isKnown {
			err = fmt.Errorf("the checkpoint belongs to another deployment: %s is not the replica set that it was; check uri. %s", s.name, startOver)
		}
		return err
	})
	if err == nil && known == 0 {
		err = fmt.Errorf("the checkpoint belongs to another deployment: %s has none of its shards; check uri. %s", c.router.name, startOver)
	}
	return err
}

// checkPassingShards looks for a shard that came and went since the last list was read, and took its log along.
func (c *cluster) checkPassingShards(ctx context.Context, p *position) error {
	added, err := c.router.all(ctx, "config", bson.D{
		field("find", "changelog"),
		field("filter", bson.D{field("what", "addShard"), field("time", bson.D{field("$gt", p.Listed.Wall())})}),
	})
	if err != nil {
		return err
	}
	current, _, err := c.listShards(ctx)
	if err != nil {
		return err
	}
	for _, event := range added {
		name := event.Get("details").Get("name").Text()
		if _, known := p.Shards[name]; !known && !slices.ContainsFunc(current, func(s shardInfo) bool { return s.name == name }) {
			return fmt.Errorf("%w: shard %s was added and removed again before its oplog was read. %s", errHistoryLost, name, startOver)
		}
	}
	return nil
}
