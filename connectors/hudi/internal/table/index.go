package table

import (
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"streamctl/connectors/hudi/internal/rows"
)

// KeyIndex remembers which keys the files of tables hold, so that finding the
// partition of a row reads each file once. A file that there is no room for
// is read every time. The answers are the same either way, as a claim that is
// resumed needs them to be. It is not safe for concurrent use.
type KeyIndex struct {
	// room counts the hashes that it may still take.
	room int
	// hashes holds those of each file, sorted, by table and by the file's name.
	hashes map[string]map[string][]uint64
}

// NewKeyIndex returns an index that takes up to so many bytes.
func NewKeyIndex(memory int) *KeyIndex {
	return &KeyIndex{room: memory / 8, hashes: map[string]map[string][]uint64{}}
}

func (x *KeyIndex) remember(table, file string, hashes []uint64) {
	if x.hashes[table] == nil {
		x.hashes[table] = map[string][]uint64{}
	}
	slices.Sort(hashes)
	x.hashes[table][file], x.room = slices.Clone(hashes), x.room-len(hashes)
}

func (x *KeyIndex) forget(table, file string) {
	x.room += len(x.hashes[table][file])
	delete(x.hashes[table], file)
}

func (x *KeyIndex) forgetTable(table string) {
	for file := range x.hashes[table] {
		x.forget(table, file)
	}
}

// soughtBytes is about what a key that is sought takes, apart from its text.
const soughtBytes = 128

// sought holds changed keys by their hash.
type sought map[uint64][]destination

// destination is the partition that a key is to be in, which for a delete is none.
type destination struct{ key, partition string }

// locate gives each change of a bucket its partition, and deletes its key from any other that
// may hold it. A key stays in one bucket, so only that bucket of each partition is searched.
func (t *Table) locate(ctx context.Context, changes *lastChanges, bucket int, groups []*group, placed *Changes) error {
	keys, held := sought{}, 0
	for changes.next() {
		c := rows.Cursor{Rest: changes.value}
		partition := c.Text()
		if len(c.Rest) > 0 {
			if err := placed.Add(partition, bucket, changes.key, c.Rest); err != nil {
				return err
			}
		}
		if len(groups) > 0 {
			hash := xxhash.Sum64(changes.key)
			keys[hash] = append(keys[hash], destination{string(changes.key), string(partition)})
			held += soughtBytes + len(changes.key) + len(partition)
		}
		if held < t.options.SortMemory && changes.ahead {
			continue
		}
		for _, g := range groups {
			if err := t.evict(ctx, g, keys, placed); err != nil {
				return err
			}
		}
		keys, held = sought{}, 0
	}
	return changes.err()
}

// evict adds a delete for each key that the group may hold and that belongs elsewhere. One too many does no harm.
func (t *Table) evict(ctx context.Context, g *group, keys sought, placed *Changes) error {
	for _, f := range g.latest().files() {
		found, err := t.search(ctx, g.partition, f, keys)
		if err != nil {
			return err
		}
		for _, hash := range found {
			for _, d := range keys[hash] {
				if d.partition == g.partition {
					continue
				}
				if err := placed.Add([]byte(g.partition), g.bucket(), []byte(d.key), nil); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// search returns those hashes of keys that a file has a row for.
func (t *Table) search(ctx context.Context, partition string, f file, keys sought) (found []uint64, _ error) {
	index, table := t.options.Index, t.store.String()
	hashes, known := index.hashes[table][f.Name]
	switch {
	case known && len(hashes) < len(keys):
		return slices.DeleteFunc(slices.Clone(hashes), func(hash uint64) bool { return keys[hash] == nil }), nil
	case known:
		for hash := range keys {
			if _, has := slices.BinarySearch(hashes, hash); has {
				found = append(found, hash)
			}
		}
		return found, nil
	}
	fits := true
	err := t.readKeys(ctx, partition, f, func(key []byte) {
		hash := xxhash.Sum64(key)
		if keys[hash] != nil {
			found = append(found, hash)
		}
		if fits = fits && len(hashes) < index.room; fits {
			hashes = append(hashes, hash)
		}
	})
	if err == nil && fits {
		index.remember(table, f.Name, hashes)
	}
	return found, err
}
