package table

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"streamctl/connectors/hudi/internal/extsort"
	"streamctl/connectors/hudi/internal/rows"
)

// Changes collects what a batch does to one table.
type Changes struct {
	definition *Definition
	// canMove says that a key may be stored in another partition than its change names.
	canMove bool
	orderBy []string
	// unplaced says that the lists are by bucket alone, and that each value starts with its partition. With orderBy, a rank follows that.
	unplaced  bool
	sorter    *extsort.Sorter
	lists     map[place]*list
	truncated bool
	value     []byte

	// deletedKeys holds what the table's file of deleted keys is to become, or is nil if that stays.
	deletedKeys *extsort.Group
	// late counts the changes that were left out for their order.
	late int64
}

type place struct {
	partition string
	bucket    int
}

// list holds the changes of a place. An empty row is a delete.
type list struct {
	*extsort.Group
	hasRows bool
}

// NewChanges returns no changes. Those of many tables may share a sorter, and so its memory. strayed says
// that the rows can move although the definition says otherwise. Without orderBy, a key's last change wins.
func NewChanges(d *Definition, strayed bool, orderBy []string, s *extsort.Sorter) *Changes {
	canMove := strayed || d.RowsCanMove()
	return &Changes{definition: d, canMove: canMove, orderBy: orderBy, unplaced: canMove || len(orderBy) > 0, sorter: s, lists: map[place]*list{}}
}

// Add copies a row, under the batch's schema. Without a row it deletes
// the key, from whichever partition holds it if the table's RowsCanMove.
func (c *Changes) Add(partition []byte, bucket int, key, row []byte) error {
	return c.add(partition, bucket, key, nil, row)
}

// DeleteAsOf deletes a key unless its row is newer than a rank, which is in the form that Rank.Append gives.
func (c *Changes) DeleteAsOf(partition []byte, bucket int, key, rank []byte) error {
	return c.add(partition, bucket, key, rank, nil)
}

func (c *Changes) add(partition []byte, bucket int, key, rank, row []byte) error {
	value := row
	if c.unplaced {
		c.value = rows.AppendText(c.value[:0], partition)
		if len(c.orderBy) > 0 {
			c.value = rows.AppendText(c.value, rank)
		}
		c.value = append(c.value, row...)
		partition, value = nil, c.value
	}
	l := c.lists[place{string(partition), bucket}]
	if l == nil {
		l = &list{Group: c.sorter.NewGroup(c.definition.Upserts())}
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
	reader *extsort.Reader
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
