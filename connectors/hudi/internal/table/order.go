package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"streamctl/connectors/hudi/internal/extsort"
	"streamctl/connectors/hudi/internal/rows"
)

// ordering leaves out the changes that are older than what a table has for their key.
//
// Hudi leaves that to its readers, by a precombine field, but they differ in whether it counts against a base
// file, and all forget a delete at the next compaction. So files hold only what wins, and the last change stands.
type ordering struct {
	*Table
	unplaced, placed *Changes
	schema, withMeta *rows.Type
	deletedKeys      *deletedKeyMerger
	// newest holds the partition and the row of the current key's newest change.
	newest []byte
}

// copyOfRow is where a table holds a key's row, and how new that is.
type copyOfRow struct {
	partition string
	rank      Rank
}

// order adds to placed the change of each key that wins, if it is not what the table has.
func (t *Table) order(ctx context.Context, b Batch, byBucket map[int][]*group, placed *Changes) (err error) {
	o := ordering{Table: t, unplaced: b.Changes, placed: placed, schema: b.Schema, withMeta: b.Schema.WithMeta()}
	if o.deletedKeys, err = t.mergeDeletedKeys(ctx, b.Changes, placed.sorter.NewGroup(false)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.deletedKeys.close()) }()
	for _, at := range b.Changes.places() {
		if err := o.orderBucket(ctx, at.bucket, b.Changes.lists[at], byBucket[at.bucket]); err != nil {
			return err
		}
	}
	placed.deletedKeys, err = o.deletedKeys.finish()
	return err
}

// orderBucket takes as many keys at a time as fit in memory. One reader runs ahead to gather them.
func (o *ordering) orderBucket(ctx context.Context, bucket int, l *list, groups []*group) error {
	ahead, changes := l.Read(), l.Read()
	more := ahead.Next()
	changes.Next()
	for more {
		keys, partitions, count := sought{}, map[string]bool{}, 0
		for held := 0; more && held < o.options.SortMemory; count++ {
			key := bytes.Clone(ahead.Key)
			keys[xxhash.Sum64(key)] = []destination{{}}
			for held += 2 * (soughtBytes + len(key)); more && bytes.Equal(ahead.Key, key); more = ahead.Next() {
				partitions[string((&rows.Cursor{Rest: ahead.Value}).Text())] = true
			}
		}
		stored := map[string][]copyOfRow{}
		for _, g := range groups {
			if !o.unplaced.canMove && !partitions[g.partition] {
				continue
			}
			if err := o.findRows(ctx, g, keys, stored); err != nil {
				return err
			}
		}
		for ; count > 0 && changes.Err() == nil; count-- {
			if err := o.orderKey(bucket, changes, stored[string(changes.Key)]); err != nil {
				return err
			}
		}
	}
	return cmp.Or(ahead.Err(), changes.Err())
}

// findRows adds to stored the rows that a group has for some keys.
func (o *ordering) findRows(ctx context.Context, g *group, keys sought, stored map[string][]copyOfRow) error {
	relevant := false
	for _, f := range g.latest().files() {
		found, err := o.search(ctx, g.partition, f, keys)
		if err != nil {
			return err
		}
		relevant = relevant || len(found) > 0
	}
	if !relevant {
		return nil
	}
	elsewhere := func(key []byte) []copyOfRow {
		return slices.DeleteFunc(stored[string(key)], func(c copyOfRow) bool { return c.partition == g.partition })
	}
	return o.readSlice(ctx, g.partition, g.latest(), o.withMeta, func(datum []byte) error {
		r, err := rows.SplitRow(datum)
		if err != nil || keys[xxhash.Sum64(r.Key)] == nil {
			return err
		}
		rank, err := storedRank(o.schema, r.Data, o.unplaced.orderBy)
		stored[string(r.Key)] = append(elsewhere(r.Key), copyOfRow{g.partition, rank})
		return err
	}, func(deleted []byte) error {
		if stored[string(deleted)] != nil {
			stored[string(deleted)] = elsewhere(deleted)
		}
		return nil
	})
}

// orderKey decides the key that changes is at, and moves that on to the next.
func (o *ordering) orderKey(bucket int, changes *extsort.Reader, stored []copyOfRow) error {
	key := bytes.Clone(changes.Key)
	newest, err := o.deletedKeys.take(bucket, key)
	if err != nil {
		return err
	}
	for _, c := range stored {
		if newest.olderThan(c.rank) {
			newest = c.rank
		}
	}
	live, changed := len(stored) > 0, false
	for more := true; more && bytes.Equal(changes.Key, key); more = changes.Next() {
		c := splitOrdered(changes.Value)
		rank, err := decodeRank(c.rank)
		if len(c.row) > 0 {
			rank, err = storedRank(o.schema, c.row, o.unplaced.orderBy)
		}
		switch {
		case err != nil:
			return err
		case rank == nil && !live: // It leaves the rank of an earlier delete in force.
		case rank != nil && rank.olderThan(newest):
			o.placed.late++
		default:
			newest, live, changed = rank, len(c.row) > 0, true
			o.newest = append(o.newest[:0], changes.Value...)
		}
	}
	if live {
		newest = nil
	}
	if err := o.deletedKeys.put(bucket, key, newest); err != nil || !changed {
		return err
	}
	return o.replace(bucket, key, splitOrdered(o.newest), stored)
}

func (o *ordering) replace(bucket int, key []byte, by orderedChange, stored []copyOfRow) error {
	for _, c := range stored {
		if len(by.row) > 0 && c.partition == string(by.partition) {
			continue
		}
		if err := o.placed.Add([]byte(c.partition), bucket, key, nil); err != nil {
			return err
		}
	}
	if len(by.row) == 0 {
		return nil
	}
	return o.placed.Add(by.partition, bucket, key, by.row)
}

// orderedChange is a value in the lists of Changes with orderBy. A row has its rank within it, and a delete may have none.
type orderedChange struct{ partition, rank, row []byte }

func splitOrdered(value []byte) orderedChange {
	c := rows.Cursor{Rest: value}
	partition, rank := c.Text(), c.Text()
	return orderedChange{partition, rank, c.Rest}
}
