package table

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/shuffle"
)

// Changes collects what a batch does to one table.
type Changes struct {
	definition *Definition
	// unplaced says that the lists are by bucket alone, and that each value starts with its partition.
	unplaced  bool
	shuffle   *shuffle.Shuffle
	lists     map[place]*list
	truncated bool
	value     []byte
}

type place struct {
	partition string
	bucket    int
}

// list holds the changes of a place. An empty row is a delete.
type list struct {
	*shuffle.Group
	hasRows bool
}

// NewChanges returns no changes. Those of many tables may share a shuffle, and so its memory.
func NewChanges(d *Definition, s *shuffle.Shuffle) *Changes {
	return &Changes{definition: d, unplaced: d.RowsCanMove(), shuffle: s, lists: map[place]*list{}}
}

// Add copies a row, under the batch's schema. Without a row it deletes
// the key, from whichever partition holds it if the table's RowsCanMove.
func (c *Changes) Add(partition []byte, bucket int, key, row []byte) error {
	value := row
	if c.unplaced {
		c.value = append(rows.AppendText(c.value[:0], partition), row...)
		partition, value = nil, c.value
	}
	l := c.lists[place{string(partition), bucket}]
	if l == nil {
		l = &list{Group: c.shuffle.NewGroup(c.definition.Upserts())}
		c.lists[place{string(partition), bucket}] = l
	}
	l.hasRows = l.hasRows || len(row) > 0
	return l.Add(key, value)
}

// Truncate removes all rows: those in the table, and those added so far.
func (c *Changes) Truncate() {
	clear(c.lists)
	c.truncated = true
}

func (c *Changes) places() []place {
	return slices.SortedFunc(maps.Keys(c.lists), func(a, b place) int { return cmp.Or(strings.Compare(a.partition, b.partition), a.bucket-b.bucket) })
}

// lastChanges goes through a sorted list, giving each key's last change. With no list it is at its end.
type lastChanges struct {
	reader *shuffle.Reader
	// ahead says that the reader is at an entry of the next key.
	ahead      bool
	key, value []byte
}

func readLast(l *list) *lastChanges {
	if l == nil {
		return new(lastChanges)
	}
	r := l.Read()
	return &lastChanges{reader: r, ahead: r.Next()}
}

func (l *lastChanges) next() bool {
	if !l.ahead {
		return false
	}
	l.key = append(l.key[:0], l.reader.Key...)
	for l.ahead && bytes.Equal(l.reader.Key, l.key) {
		l.value = append(l.value[:0], l.reader.Value...)
		l.ahead = l.reader.Next()
	}
	return true
}

func (l *lastChanges) err() error {
	if l.reader == nil {
		return nil
	}
	return l.reader.Err()
}
