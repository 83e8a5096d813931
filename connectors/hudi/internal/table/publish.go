package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/shuffle"
	"streamctl/internal/objects"
)

// Batch is what one commit adds to a table. Publishing it again needs the same changes in the same order.
type Batch struct {
	// Number rises from one batch of a job to the next, starting at 1.
	Number  int64
	Schema  *rows.Type
	Changes *Changes
	Offsets Offsets
	// Follows is the commit that the table must hold already.
	Follows Mark
}

// Publish makes one commit of a batch, unless the table has it. It creates the table if need be.
// It returns what the next batch follows, which is b.Follows if this one changes nothing.
func (t *Table) Publish(ctx context.Context, b Batch) (Mark, error) {
	t.kept, t.publishing = b.Follows, b.Number
	err := t.publish(ctx, b)
	return t.kept, t.explain(err)
}

func (t *Table) publish(ctx context.Context, b Batch) (err error) {
	if err := t.open(ctx, b); err != nil {
		return err
	}
	held, err := t.holds(ctx, b)
	if err != nil {
		return err
	}
	if held {
		if t.claim.Job == t.options.Job && t.claim.Batch == b.Number && t.timeline.find(t.claim.Instant) == nil {
			return fmt.Errorf("this job stopped during commit %s, and another writer has since left no trace of whether it was completed; "+
				`see whether the table has rows with that _hoodie_commit_time; "streamctl checkpoint reset --from-outside" goes on from the table's offsets`, t.claim.Instant)
		}
		t.kept = t.mark()
		return nil
	}
	if err := t.settle(ctx); err != nil {
		return err
	}
	if t.schema != nil {
		if err := b.Schema.Extends(t.schema); err != nil {
			return fmt.Errorf("another writer has changed its schema while this job held rows for it: %w", err)
		}
	}
	changes := b.Changes
	if changes.unplaced {
		placed := shuffle.New(t.options.SortMemory)
		defer func() { err = errors.Join(err, placed.Close()) }()
		if changes, err = t.locate(ctx, changes, placed); err != nil {
			return err
		}
	}
	if !t.resumable() {
		c, err := t.planWrite(changes)
		if err != nil || len(c.Outputs) == 0 && len(b.Offsets.Next) == 0 {
			return err
		}
		c.Batch = b.Number
		if err := t.stake(ctx, c); err != nil {
			return err
		}
	}
	if t.claim.Batch != b.Number {
		return fmt.Errorf("its unfinished commit %s is of batch %d, which the checkpoint does not hold; start from the job's latest checkpoint", t.claim.Instant, t.claim.Batch)
	}
	return t.write(ctx, b, changes)
}

// open makes sure that the table exists, and is what the batch was made for.
func (t *Table) open(ctx context.Context, b Batch) error {
	first := t.properties == nil
	if err := t.refresh(ctx); err != nil {
		return err
	}
	if first {
		if err := objects.CheckConditional(ctx, t.store, Scratch); err != nil {
			t.properties = nil
			return err
		}
	}
	if t.properties == nil {
		schema, err := b.Schema.Avro()
		if err != nil {
			return err
		}
		if err := t.create(ctx, b.Changes.definition, schema); err != nil {
			return err
		}
		if err := t.refresh(ctx); err != nil {
			return err
		}
	}
	if !t.properties.equal(b.Changes.definition) {
		return errors.New("its type, key or partitions have changed while this job held rows for it")
	}
	return nil
}

func (t *Table) write(ctx context.Context, b Batch, changes *Changes) error {
	w, err := t.newFileWriter(b.Schema, changes)
	if err != nil {
		return err
	}
	c := commit{Stats: map[string][]writeStat{}, Operation: "INSERT", Extra: map[string]string{}}
	if t.properties.Upserts() {
		c.Operation = "UPSERT"
	}
	inflight, err := json.Marshal(c)
	if err != nil {
		return err
	}
	c.Extra[extraJob], c.Extra[extraBatch] = t.options.Job, strconv.FormatInt(b.Number, 10)
	b.Offsets.store(c.Extra)
	written := Mark{b.Number, t.claim.Instant}
	if err := t.perform(ctx, nil, inflight, func() ([]byte, error) { return w.writeAll(ctx, c) }); err != nil {
		return err
	}
	t.schema, t.kept = b.Schema, written
	t.options.Count("commits", 1)
	t.options.Log.Debug("committed", "table", t.store.String(), "instant", t.claim.Instant, "files", len(t.claim.Outputs))
	return nil
}

func (t *Table) writeAction() string {
	if t.properties.CopyOnWrite {
		return actionCommit
	}
	return actionDeltaCommit
}

func (t *Table) planWrite(changes *Changes) (claim, error) {
	c, err := t.nextClaim(t.writeAction())
	if err != nil {
		return c, err
	}
	c.Horizon = t.horizon()
	var groups []*group
	places := changes.places()
	for i, at := range places {
		if i == 0 || at.partition != places[i-1].partition {
			groups = t.files.live(at.partition)
		}
		if t.properties.Upserts() {
			err = t.planUpserts(&c, at, groups, changes)
		} else {
			t.planAppends(&c, at, groups, changes)
		}
		if err != nil {
			return c, err
		}
	}
	if changes.truncated {
		t.planTruncate(&c)
	}
	return c, nil
}

func (t *Table) planUpserts(c *claim, at place, groups []*group, changes *Changes) error {
	if i := slices.IndexFunc(groups, func(g *group) bool { return g.bucket() < 0 || g.bucket() >= t.properties.Buckets }); i >= 0 {
		return fmt.Errorf("another writer has added the file group %s, which is no bucket, so upserts would miss its rows", groups[i].id)
	}
	var o output
	switch i := slices.IndexFunc(groups, func(g *group) bool { return g.bucket() == at.bucket }); {
	case i >= 0:
		o = groups[i].nextOutput(c, !t.properties.CopyOnWrite && !changes.truncated)
	case changes.lists[at].hasRows:
		o = newGroup(at.partition, fmt.Sprintf("%08d", at.bucket)).nextOutput(c, false)
	default:
		return nil
	}
	o.Bucket = at.bucket
	c.Outputs = append(c.Outputs, o)
	return nil
}

func newGroup(partition, prefix string) *group {
	return &group{partition: partition, id: prefix + uuid.NewString()[len(prefix):] + "-0"}
}

// planAppends tops up a small group with few rows, so that the number of files follows the data and not the commits.
func (t *Table) planAppends(c *claim, at place, groups []*group, changes *Changes) {
	l, size := changes.lists[at], t.options.FileSize
	// Readers merge a log by key, so it can take only rows whose keys are made up.
	log := !t.properties.CopyOnWrite && t.properties.takesLogs && len(t.properties.Key) == 0 && !changes.truncated
	small := slices.IndexFunc(groups, func(g *group) bool {
		s := g.latest()
		return changes.truncated || s.size() < size/4 && s.Base.Name != "" && (log || len(s.Logs) == 0)
	})
	if small >= 0 && l.Bytes < size/16 {
		o := groups[small].nextOutput(c, log)
		o.Rows = l.Count
		c.Outputs = append(c.Outputs, o)
		return
	}
	for files, left := min(l.Bytes/size+1, l.Count), l.Count; files > 0; files-- {
		o := newGroup(at.partition, "").nextOutput(c, false)
		o.Rows = left / files
		c.Outputs, left = append(c.Outputs, o), left-o.Rows
	}
}

// planTruncate gives every other group an empty base file. Unlike a replacecommit, that shares an instant with the rows that follow.
func (t *Table) planTruncate(c *claim) {
	planned := map[[2]string]bool{}
	for _, o := range c.Outputs {
		planned[[2]string{o.Partition, o.FileID}] = true
	}
	for _, partition := range slices.Sorted(maps.Keys(t.files.partitions)) {
		for _, g := range t.files.live(partition) {
			if !planned[[2]string{partition, g.id}] {
				o := g.nextOutput(c, false)
				o.Bucket = -1
				c.Outputs = append(c.Outputs, o)
			}
		}
	}
}
