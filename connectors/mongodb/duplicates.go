package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"streamctl/engine/value"
	"streamctl/formats/oplog"
)

var errDuplicateID = errors.New("two shards hold a document with this _id, which is unique only per shard unless it is the shard key; give one of them another _id")

// hasOtherFields reports whether a shard key, or a document's key, has more than _id.
func hasOtherFields(key value.Value) bool {
	for name := range key.Fields() {
		if name != "_id" {
			return true
		}
	}
	return false
}

// mayRepeatIDs reports whether the collection is sharded by anything but _id. The config server is asked
// once. A later change of the shard key shows in the keys of the inserted documents.
func (l *lookup) mayRepeatIDs(ctx context.Context, inserts []*change) (bool, error) {
	may, known := l.repeatsIDs[l.table]
	if !known {
		filter := bson.D{field("_id", l.table.String())}
		found, err := l.cluster.router.all(ctx, "config", bson.D{field("find", "collections"), field("filter", filter), majorityAfter(l.time())})
		if err != nil {
			return false, fmt.Errorf("reading the shard key of %s: %w", l.table, err)
		}
		may = len(found) > 0 && hasOtherFields(found[0].Get("key"))
	}
	may = may || slices.ContainsFunc(inserts, func(c *change) bool { return hasOtherFields(c.DocumentKey) })
	l.repeatsIDs[l.table] = may
	return may, nil
}

// insertsDuplicate reports whether an _id that the piece inserts seems to be on two shards now.
// It reads no snapshot, which a backlog may have outlasted, so a document on its way between shards can count too.
func (l *lookup) insertsDuplicate(ctx context.Context) (bool, error) {
	if !l.cluster.sharded {
		return false, nil
	}
	var inserts []*change
	for _, h := range l.histories {
		if n := slices.IndexFunc(h.changes, func(i int) bool { return l.piece[i].Kind == oplog.Insert }); n >= 0 {
			inserts = append(inserts, &l.piece[h.changes[n]])
		}
	}
	if len(inserts) == 0 {
		return false, nil
	}
	if may, err := l.mayRepeatIDs(ctx, inserts); !may {
		return false, err
	}
	for chunk := range slices.Chunk(inserts, idsPerLookup) {
		found, err := l.cluster.router.all(ctx, l.table.DB, bson.D{
			field("find", l.table.Name), field("filter", withAnyID(chunk, func(c *change) value.Value { return c.ID })),
			field("projection", bson.D{field("_id", 1)}), field("batchSize", len(chunk)+1), majorityAfter(l.time()),
		})
		if err != nil {
			return false, fmt.Errorf("looking for duplicates of an _id in %s: %w", l.table, err)
		}
		seen := make(map[string]bool, len(found))
		for _, doc := range found {
			id := oplog.CanonicalID(doc.Get("_id"))
			if seen[id] {
				return true, nil
			}
			seen[id] = true
		}
	}
	return false, nil
}
