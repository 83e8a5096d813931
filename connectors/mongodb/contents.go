package mongodb

import (
	"context"
	"encoding/json"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats/oplog"
)

// Includes implements engine.RowSource.
func (c *config) Includes(table engine.Table) bool { return c.selection().has(table) }

// CanFetch implements engine.RowSource.
func (c *config) CanFetch(r *engine.Record) bool {
	if r.Key.Kind() != value.KindObject {
		return false
	}
	id := r.Key.Get("_id")
	return !id.Missing() && r.Key == oplog.Key(id) && c.selection().has(r.Table)
}

// OpenContents implements engine.RowSource.
func (c *config) OpenContents(ctx context.Context, task engine.Task, splits []engine.Split) (_ engine.Contents, err error) {
	d := &contents{task: task, backoff: engine.NewBackoff(task.Log, "reading documents")}
	if d.cluster, err = dial(c, task.Log); err != nil {
		return nil, err
	}
	err = d.cluster.connectAnd(ctx, func() (err error) {
		if len(splits) == 0 {
			return nil
		}
		if d.position, err = decodePosition(splits[0].Position); err != nil || c.Mode == modeChangeStream {
			return err
		}
		// In another deployment, every document would look deleted.
		return d.cluster.checkShards(ctx, d.position)
	})
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// contents reads documents as a first copy does, as of times that have reached the replica depth.
type contents struct {
	cluster *cluster
	task    engine.Task
	backoff *engine.Backoff
	// scanned is the latest time as of which Scan or Fetch has read.
	scanned oplog.Time
	// position is nil unless OpenContents was given one.
	position *position
}

func (c *contents) Close() { c.cluster.close() }

func (c *contents) Tables(ctx context.Context) (tables []engine.Table, err error) {
	err = c.backoff.Persist(ctx, func() error {
		tables, err = c.cluster.collections(ctx)
		return err
	})
	if err == nil {
		c.cluster.warnOfUnmatched(tables)
	}
	return tables, err
}

func (c *contents) Estimate(ctx context.Context, table engine.Table) (int64, error) {
	var reply value.Value
	err := c.backoff.Persist(ctx, func() (err error) {
		reply, err = c.cluster.router.command(ctx, table.DB, bson.D{field("count", table.Name)})
		return err
	})
	return reply.Get("n").Int(), err
}

func (c *contents) Scan(ctx context.Context, table engine.Table, visit func([]engine.Record) error) error {
	pages := make(chan page, 1)
	whole := &rangeReader{cluster: c.cluster, table: table, pages: pages}
	err := c.backoff.Persist(ctx, func() (err error) {
		whole.next.readAt, err = c.cluster.safeTime(ctx, endOfTime)
		return err
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		defer engine.Contain(&err)
		defer close(pages)
		return whole.run(ctx)
	})
	group.Go(func() (err error) {
		defer engine.Contain(&err)
		for p := range pages {
			c.scanned = max(c.scanned, p.readAt)
			// Documents that share an _id each have a claim to its row.
			for i := range p.Rejected {
				p.Emit(&p.Rejected[i].Record)
			}
			if err := visit(p.Records); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (c *contents) Fetch(ctx context.Context, table engine.Table, keys []value.Value) ([]engine.Record, error) {
	var wanted []*history
	byKey, asked := map[string]*history{}, make([]*history, len(keys))
	for i, key := range keys {
		id := key.Get("_id")
		canonical := oplog.CanonicalID(id)
		if byKey[canonical] == nil {
			byKey[canonical] = &history{id: id, key: canonical}
			wanted = append(wanted, byKey[canonical])
		}
		asked[i] = byKey[canonical]
	}
	// A piece of one change is never divided: the caller bounds the size.
	l := &lookup{follower: &follower{cluster: c.cluster, task: c.task}, table: table, piece: make([]change, 1)}
	var at oplog.Time
	err := c.backoff.Persist(ctx, func() (err error) {
		if at, err = c.cluster.safeTime(ctx, endOfTime); err == nil {
			at, err = l.readAtOrLater(ctx, wanted, at)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c.scanned = max(c.scanned, at)
	if c.position != nil {
		c.position.noteRead(table, at)
	}
	records := make([]engine.Record, len(keys))
	for i, h := range asked {
		records[i] = engine.Record{Op: engine.OpRead, Marks: engine.Document, Table: table, Key: keys[i], Version: at.Version(len(h.found) > 0), Time: at.Wall(), Origin: copyOrigin(at)}
		if len(h.found) > 0 {
			records[i].Value = h.found[0]
		}
	}
	return records, nil
}

// Ceiling is the last version of the same second. Writes by hand count a version up, but not beyond that.
func (*contents) Ceiling(version uint64) uint64 { return version | (1<<32 - 1) }

func (c *contents) Emitted(positions map[string][]byte) (bool, error) {
	if positions[splitID] == nil {
		return false, nil
	}
	p, err := decodePosition(positions[splitID])
	if err != nil {
		return false, fmt.Errorf("source %s: %w", c.task.Node, err)
	}
	return len(p.Copies) == 0 && p.Frontier >= c.scanned, nil
}

func (c *contents) Splits() ([]engine.Split, error) {
	if c.position == nil {
		return nil, nil
	}
	data, err := json.Marshal(c.position)
	return []engine.Split{{ID: splitID, Position: data}}, err
}
