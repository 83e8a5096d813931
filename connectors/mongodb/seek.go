package mongodb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/formats/oplog"
)

// shownTime is a cluster time in the forms that Seek and dead letters have.
type shownTime struct {
	Time        time.Time `json:"time"`
	ClusterTime uint64    `json:"cluster_time,string"`
}

func show(t oplog.Time) shownTime { return shownTime{t.Wall(), uint64(t)} }

type shownCopy struct {
	Collection string `json:"collection"`
	Copied     int64  `json:"copied"`
	Total      int64  `json:"total"`
}

// Describe implements engine.Seeker.
func (*config) Describe(split engine.Split) (engine.ShownPosition, error) {
	p, err := decodePosition(split.Position)
	if err != nil {
		return engine.ShownPosition{}, err
	}
	details := struct {
		After  shownTime            `json:"after"`
		Shards map[string]shownTime `json:"shards,omitempty"`
		Copies []shownCopy          `json:"copies,omitempty"`
	}{After: show(p.Frontier), Shards: map[string]shownTime{}}
	parts := []string{"after " + p.Frontier.String()}
	if p.Frontier == 0 {
		parts[0] = "the oldest entry"
	}
	for _, name := range slices.Sorted(maps.Keys(p.Shards)) {
		resume := p.Shards[name].Resume.Time
		details.Shards[name] = show(resume)
		parts = append(parts, fmt.Sprintf("oplog of %s from %s", name, resume))
	}
	for _, task := range p.Copies {
		details.Copies = append(details.Copies, shownCopy{task.Namespace, task.Copied, task.Total})
		parts = append(parts, fmt.Sprintf("copying %s, %d done", task.Namespace, task.Copied))
	}
	return engine.ShownPosition{Text: strings.Join(parts, "; "), Details: details}, nil
}

// Compare implements engine.Seeker.
func (*config) Compare(from, to engine.Split) (engine.Distance, error) {
	before, beforeErr := decodePosition(from.Position)
	after, afterErr := decodePosition(to.Position)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return engine.Distance{}, err
	}
	distance := engine.DistanceBetween(uint64(before.Frontier.Wall().Unix()), uint64(after.Frontier.Wall().Unix()), "seconds")
	distance.Direction = engine.DirectionOf(before.Frontier, after.Frontier)
	sameProgress := func(a, b copyTask) bool { return a.Namespace == b.Namespace && a.Copied == b.Copied }
	copiedAgain := func(task copyTask) bool {
		return slices.ContainsFunc(after.Copies, func(again copyTask) bool { return again.Namespace == task.Namespace && again.Copied <= task.Copied })
	}
	skipsCopies := slices.ContainsFunc(before.Copies, func(task copyTask) bool { return !copiedAgain(task) })
	switch {
	case distance.Direction == engine.Stays && !skipsCopies && !slices.EqualFunc(before.Copies, after.Copies, sameProgress):
		distance = engine.Distance{Direction: engine.Rewinds}
	case distance.Direction != engine.Rewinds && !slices.EqualFunc(before.Copies, after.Copies, sameProgress):
		distance = engine.Distance{Direction: engine.Jumps}
	case min(before.Frontier, after.Frontier) == 0:
		distance.Count = 0
	}
	return distance, nil
}

// Seek implements engine.Seeker. Copies that are under way go on, unless the target is a new snapshot.
// That is followed by the changes since the old position, for no copy shows what was deleted meanwhile.
func (c *config) Seek(ctx context.Context, task engine.Task, splits []engine.Split, to engine.Goal) ([]engine.Split, error) {
	seeking := *c
	exact, isExact := parseClusterTime(string(to))
	if isExact {
		seeking.Start = start{startAtTime, exact.Wall()}
	} else if seeking.Start.UnmarshalText([]byte(to)) != nil {
		return nil, to.Unknown("snapshot, earliest, latest, a time such as 2026-05-04T09:30:00Z, that with #INCREMENT, or a cluster time as dead letters have it")
	}
	if c.Mode == modeChangeStream && seeking.Start.kind == startEarliest {
		return nil, errors.New("a change stream does not tell how far back it reaches; give a time")
	}
	cluster, err := dial(&seeking, task.Log)
	if err != nil {
		return nil, err
	}
	defer cluster.close()
	var p, old *position
	if stored := splits[0].Position; stored != nil {
		if old, err = decodePosition(stored); err != nil {
			return nil, err
		}
	}
	copiesAll := seeking.Start.kind == startSnapshot
	err = cluster.connectAnd(ctx, func() (err error) {
		if old != nil && copiesAll && task.Upserted && c.Emit != emitEntries {
			p, err = cluster.copyingAgain(ctx, splits[0].Position)
		} else if p, err = cluster.positionAt(ctx, exact); err == nil && old != nil {
			p.inherit(old, copiesAll)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	stored, err := json.Marshal(p)
	return []engine.Split{{ID: splitID, Position: stored}}, err
}

// copyingAgain returns a stored position with a copy of every collection, if the history still reaches back to it.
func (c *cluster) copyingAgain(ctx context.Context, stored []byte) (*position, error) {
	p, err := c.restoredPosition(ctx, stored)
	if err != nil {
		return nil, err
	}
	if err = c.checkHistory(ctx, p); errors.Is(err, errHistoryLost) {
		return nil, fmt.Errorf("%w, so the rows that were deleted since %s would stay in the targets. Use streamctl run --rebuild for indices. "+
			"For other sinks, set --to latest, and then use run --repair SINK, or empty the target and use run --fill SINK", errHistoryLost, p.Frontier)
	}
	if err != nil {
		return nil, err
	}
	tables, err := c.collections(ctx)
	for _, table := range tables {
		if !slices.ContainsFunc(p.Copies, func(task copyTask) bool { return task.Replaces && task.Namespace == table.String() }) {
			p.copyLater(table)
		}
	}
	return p, err
}

// checkHistory fails with errHistoryLost unless the changes after a position can still be read.
func (c *cluster) checkHistory(ctx context.Context, p *position) error {
	if c.config.Mode != modeChangeStream {
		return c.eachShard(ctx, func(s *shard) error {
			if _, known := p.Shards[s.name]; !known {
				return nil
			}
			_, err := s.positionBefore(ctx, p.Frontier)
			return err
		})
	}
	// Only the server can tell whether its history reaches back so far.
	stream, err := c.watch(ctx, p)
	if err == nil {
		stream.close()
	}
	return err
}

// parseClusterTime reads a time as Describe or a dead letter gives it.
func parseClusterTime(text string) (t oplog.Time, ok bool) {
	if bits, err := strconv.ParseUint(text, 10, 64); err == nil && bits>>32 > 0 {
		return oplog.Time(bits), true
	}
	wall, digits, _ := strings.Cut(text, "#")
	at, isTime := engine.Goal(strings.TrimSpace(wall)).Time()
	increment, err := strconv.ParseUint(digits, 10, 32)
	if !isTime || err != nil || at.Unix() < 1 || at.Unix()>>32 > 0 {
		return 0, false
	}
	return oplog.TimeAt(at) + oplog.Time(increment), true
}

// positionAt resolves the config's start. exact, if set, is the first time to read within that start's second.
func (c *cluster) positionAt(ctx context.Context, exact oplog.Time) (*position, error) {
	p, err := c.firstPosition(ctx)
	if err != nil {
		return nil, err
	}
	if exact != 0 {
		now, err := c.now(ctx)
		if err != nil {
			return nil, err
		}
		p.Frontier = min(exact-1, now)
	}
	if c.config.Mode != modeChangeStream {
		return p, nil
	}
	return p, c.checkHistory(ctx, p)
}

// inherit keeps what an earlier position knows about the sinks and the shards.
func (p *position) inherit(old *position, copiesAll bool) {
	p.Former, p.Ahead = old.Former, old.Ahead
	if !copiesAll {
		p.selection, p.Copies = old.selection, old.Copies
		for i := range p.Copies {
			// What is left to copy must not be older than the sinks' rows, nor than the server's oldest snapshot.
			p.Copies[i].Late = true
		}
	}
	for name, shard := range p.Shards {
		if known := old.Shards[name]; known.SetID == shard.SetID {
			shard.Joined = known.Joined
			p.Shards[name] = shard
		}
	}
	p.advance(p.Frontier)
}
