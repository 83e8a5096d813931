package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats/oplog"
)

// awaitData is how long a server holds a request for new entries.
const awaitData = 500 * time.Millisecond

var errHistoryLost = errors.New("history is lost")

// tailer reads one shard's oplog from one member at a time. It reads only what
// a majority has committed, so nothing that it passes on can be rolled back.
type tailer struct {
	shard *shard
	lag   *lagGauge
	// last is the last entry passed on, or with unsent the first one to pass on.
	last   oplog.OpTime
	unsent bool
	// send blocks while the shard is far enough ahead.
	send     func(ctx context.Context, entries []oplog.Entry) error
	backoff  *engine.Backoff
	stall    stall
	readSize readSize
}

func (t *tailer) run(ctx context.Context) error {
	defer t.lag.set(t.shard.name, time.Time{})
	t.backoff = engine.NewBackoff(t.shard.log, "reading the oplog")
	for {
		err := t.backoff.Persist(ctx, func() error {
			t.lag.set(t.shard.name, t.last.Time.Wall())
			return t.tailOneMember(ctx)
		})
		if err != nil {
			return err
		}
	}
}

// tailOneMember returns nil when another member should take over.
func (t *tailer) tailOneMember(ctx context.Context) error {
	m, c, entries, err := t.open(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	t.backoff.Succeeded()
	for {
		if err := t.pass(ctx, c, entries); err != nil {
			return err
		}
		if entries, err = readEntries(ctx, c); err != nil {
			return err
		}
		if len(entries) > 0 {
			continue
		}
		if c.exhausted() {
			return engine.Passing(fmt.Errorf("%s closed the cursor", m.name))
		}
		// Silence is normal on an idle primary. On any other member it may mean that it is cut off.
		hello, err := m.hello(ctx)
		if err != nil || !hello.Get("isWritablePrimary").Bool() {
			return err
		}
		if err := t.watchMajority(ctx, m, hello); err != nil {
			return err
		}
	}
}

// watchMajority tells an idle primary from one whose writes reach no majority, since the cursor is silent on both.
func (t *tailer) watchMajority(ctx context.Context, primary *member, hello value.Value) error {
	committed := committedThrough(hello)
	if committed == oplog.OpTimeOf(hello.Get("lastWrite").Get("opTime")) || committed.Time > t.last.Time {
		t.stall.end(t.shard.log)
		t.lag.set(t.shard.name, time.Time{})
		return nil
	}
	waited, warn := t.stall.check()
	t.lag.set(t.shard.name, time.Now().Add(-waited))
	if !warn {
		return nil
	}
	status, err := primary.command(ctx, "admin", bson.D{field("replSetGetStatus", 1)})
	if err != nil {
		return err
	}
	var missing []string
	for _, m := range status.Get("members").Fields() {
		const arbiter = 7
		if m.Get("state").Int() != arbiter && oplog.OpTimeOf(m.Get("optime")).Time <= committed.Time {
			missing = append(missing, m.Get("name").Text())
		}
	}
	warnOfDepth(t.shard.log, "majority", missing, waited)
	return nil
}

func (t *tailer) pass(ctx context.Context, c *cursor, entries []oplog.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	t.stall.end(t.shard.log)
	bytes := 0
	for i := range entries {
		bytes += len(entries[i].Doc.Payload())
	}
	c.SetBatchSize(t.readSize.after(len(entries), bytes))
	for len(entries) > 0 {
		t.lag.set(t.shard.name, entries[0].Wall())
		reached, err := t.shard.awaitDepth(ctx, entries[0].Time)
		if err != nil {
			return err
		}
		n := sort.Search(len(entries), func(i int) bool { return entries[i].Time > reached })
		last := entries[n-1].OpTime
		if err := t.send(ctx, entries[:n]); err != nil {
			return err
		}
		t.last, t.unsent, entries = last, false, entries[n:]
	}
	t.lag.set(t.shard.name, time.Time{})
	return nil
}

// open finds a member whose oplog holds t.last. A new cursor on a log that has
// rolled over would start at the oldest entry left, and say nothing.
func (t *tailer) open(ctx context.Context) (*member, *cursor, []oplog.Entry, error) {
	primary, _, err := t.shard.findPrimary(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	roster, err := t.shard.currentRoster(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	c, entries, primaryErr := t.openOn(ctx, primary)
	if !errors.Is(primaryErr, errHistoryLost) {
		return primary, c, entries, primaryErr
	}
	// Another member's oplog may reach further back.
	for _, m := range slices.DeleteFunc(slices.Clone(roster.members), func(m *member) bool { return m == primary }) {
		c, entries, err := t.openOn(ctx, m)
		if err == nil || ctx.Err() != nil {
			return m, c, entries, err
		}
		t.shard.log.Debug("another member cannot help", "error", err)
	}
	return nil, nil, nil, fmt.Errorf("%w, and no other member that answers has it. %s. A larger oplog lets a job stay down for longer", primaryErr, startOver)
}

func (t *tailer) openOn(ctx context.Context, m *member) (*cursor, []oplog.Entry, error) {
	c, err := m.query(ctx, "local", bson.D{
		field("find", "oplog.rs"), notBefore(t.last.Time),
		field("tailable", true), field("awaitData", true), field("batchSize", firstRead), majority(),
	})
	if err != nil {
		return nil, nil, err
	}
	c.SetMaxAwaitTime(awaitData)
	entries, err := readEntries(ctx, c)
	switch {
	case err != nil:
	case len(entries) == 0:
		err = engine.Passing(fmt.Errorf("%s has not reached %s yet", m.name, t.last.Time))
	case entries[0].OpTime != t.last:
		err = fmt.Errorf("%w: the job needs the oplog entry at %s (term %d), but the next one on %s is at %s (term %d)",
			errHistoryLost, t.last.Time, t.last.Term, m.name, entries[0].Time, entries[0].Term)
	case t.unsent:
		return c, entries, nil
	default:
		return c, entries[1:], nil
	}
	c.close()
	return nil, nil, err
}

func readEntries(ctx context.Context, c *cursor) ([]oplog.Entry, error) {
	docs, err := c.batch(ctx)
	if err != nil {
		return nil, err
	}
	entries := make([]oplog.Entry, len(docs))
	for i, doc := range docs {
		if entries[i], err = oplog.ParseEntry(doc); err != nil {
			return nil, fmt.Errorf("%s: %w", c.server.name, err)
		}
	}
	return entries, nil
}
