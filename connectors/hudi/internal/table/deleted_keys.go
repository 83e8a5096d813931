package table

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"streamctl/connectors/hudi/internal/extsort"
	"streamctl/connectors/hudi/internal/rows"
	"streamctl/engine"
	"streamctl/engine/kit/staging"
	"streamctl/internal/objects"
)

// A table that is ordered remembers how new each delete was, so that an older row cannot undo it. That is one file, named
// after the instant that wrote it, to which each commit refers. Its entries are framed by package staging. They are the
// format, the fields of the order, and then each deleted key, by bucket and key: those two as Avro would have them, and the rank.
const (
	deletedKeysFolder = ".hoodie/.aux/streamctl-deleted-keys"
	deletedKeysFormat = "streamctl deleted keys 1"
)

type deletedKey struct {
	bucket    int
	key, rank []byte
}

func (d *deletedKey) encode() []byte {
	return append(rows.AppendText(binary.AppendVarint(nil, int64(d.bucket)), d.key), d.rank...)
}

// deletedKeyMerger copies a table's deleted keys to a list, apart from those that change. It takes keys in the file's order.
type deletedKeyMerger struct {
	// file is nil if the table has no deleted keys.
	file   io.ReadCloser
	stored *staging.Reader
	// next is the first stored deleted key that is not copied yet, or nil.
	next *deletedKey
	// taken is the rank that take last gave.
	taken   []byte
	into    *extsort.Group
	changed bool
}

func (t *Table) mergeDeletedKeys(ctx context.Context, changes *Changes, into *extsort.Group) (_ *deletedKeyMerger, err error) {
	m := &deletedKeyMerger{into: into, changed: t.deletedKeys != ""}
	if t.deletedKeys == "" || changes.truncated {
		return m, nil
	}
	name := path.Join(deletedKeysFolder, path.Base(t.deletedKeys))
	if m.file, err = t.store.Open(ctx, name, 0, objects.ToEnd); err == nil {
		if err = m.start(m.file, changes.orderBy); err != nil {
			err = errors.Join(err, m.close())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

// start passes over a file whose ranks are of other fields.
func (m *deletedKeyMerger) start(file io.Reader, orderBy []string) error {
	m.stored = staging.NewReader(file, engine.MaxRecordSize)
	format, err := m.stored.Next()
	if err == nil && string(format) != deletedKeysFormat {
		return fmt.Errorf("it starts with %.40q, but this streamctl reads %q; run the release that wrote it", format, deletedKeysFormat)
	}
	fields, fieldsErr := m.stored.Next()
	if err = cmp.Or(err, fieldsErr); err != nil || string(fields) != strings.Join(orderBy, ",") {
		return err
	}
	m.changed = false
	return m.advance()
}

func (m *deletedKeyMerger) advance() error {
	entry, err := m.stored.Next()
	m.next = nil
	if errors.Is(err, io.EOF) {
		return nil
	}
	c := rows.Cursor{Rest: entry}
	bucket, key := c.Long(), c.Text()
	m.next = &deletedKey{int(bucket), key, c.Rest}
	return cmp.Or(err, c.Err())
}

func (m *deletedKeyMerger) copyNext() error {
	return cmp.Or(m.into.Add(nil, m.next.encode()), m.advance())
}

// take returns the rank with which a key is deleted, or nil. put must follow.
func (m *deletedKeyMerger) take(bucket int, key []byte) (Rank, error) {
	for m.taken = nil; m.next != nil; {
		switch place := cmp.Or(m.next.bucket-bucket, bytes.Compare(m.next.key, key)); {
		case place > 0:
			return nil, nil
		case place == 0:
			m.taken = m.next.rank
			rank, err := decodeRank(m.taken)
			return rank, cmp.Or(err, m.advance())
		}
		if err := m.copyNext(); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// put says with which rank the key that was taken is deleted now, if any.
func (m *deletedKeyMerger) put(bucket int, key []byte, rank Rank) error {
	d := deletedKey{bucket, key, rank.Append(nil)}
	m.changed = m.changed || !bytes.Equal(d.rank, m.taken)
	if rank == nil {
		return nil
	}
	return m.into.Add(nil, d.encode())
}

// finish returns the list, or nil if the file has the same.
func (m *deletedKeyMerger) finish() (*extsort.Group, error) {
	if !m.changed {
		return nil, nil
	}
	for m.next != nil {
		if err := m.copyNext(); err != nil {
			return nil, err
		}
	}
	return m.into, nil
}

func (m *deletedKeyMerger) close() error {
	if m.file == nil {
		return nil
	}
	return m.file.Close()
}

// writeDeletedKeys gives the newest claim's commit its file of deleted keys. Without a list, that is the one before.
func (t *Table) writeDeletedKeys(ctx context.Context, orderBy []string, list *extsort.Group, extra map[string]string) error {
	if list == nil && len(orderBy) > 0 && t.deletedKeys != "" {
		extra[extraDeletedKeys] = t.deletedKeys
	}
	if list == nil || list.Count == 0 {
		return nil
	}
	extra[extraDeletedKeys] = t.claim.Instant
	_, err := t.writeFile(ctx, path.Join(deletedKeysFolder, t.claim.Instant), func(out io.Writer) error {
		framed := staging.AppendEntry(staging.AppendEntry(nil, []byte(deletedKeysFormat)), []byte(strings.Join(orderBy, ",")))
		_, err := out.Write(framed)
		entries := list.Read()
		for err == nil && entries.Next() {
			framed = staging.AppendEntry(framed[:0], entries.Value)
			_, err = out.Write(framed)
		}
		return cmp.Or(err, entries.Err())
	})
	return err
}

// sweepDeletedKeys deletes the files of deleted keys from before the present one, except those that
// a retained commit may refer to, since Hudi can roll the table back to that.
func (t *Table) sweepDeletedKeys(ctx context.Context) error {
	if t.deletedKeys == "" {
		return nil
	}
	entries, err := t.store.List(ctx, deletedKeysFolder)
	if err != nil {
		return err
	}
	var earlier []string
	retained := t.retained()
	for _, entry := range entries {
		if entry.Name <= retained && t.timeline.committed(entry.Name) && entry.Name <= t.deletedKeys {
			earlier = append(earlier, path.Join(deletedKeysFolder, entry.Name))
		}
	}
	slices.Sort(earlier)
	return t.deleteAll(ctx, earlier[:max(len(earlier)-1, 0)])
}
