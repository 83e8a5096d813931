package hudi

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"streamctl/checkpoint"
	"streamctl/checkpoint/versioned"
	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine/kit/staging"
)

// A version covers a batch and its blobs. Each version has only added to the one before, so all are read alike.
const oldestBatch, batchVersion = 2, 3

// batch describes spooled changes. The one that is still open is the sink's state.
type batch struct {
	Version int `json:"version"`
	// Job is drawn at the sink's first start. Without it, a sink that starts
	// afresh would take an earlier one's batches for its own, and skip them.
	Job    string `json:"job"`
	Number int64  `json:"number"`
	// Opened is when the batch before it was staged, or the sink first started.
	Opened time.Time    `json:"opened"`
	Tables []batchTable `json:"tables,omitempty"`
	// Committed has, by folder, what the tables held when the checkpoint was taken. Only the state has it.
	Committed map[string]table.Mark `json:"committed,omitempty"`
	// Inherits says that the sources have started at the offsets of the tables that the job has yet to meet.
	Inherits bool `json:"inherits,omitempty"`
	// Chosen says that the user has let the job take tables as they are, even if it then repeats their rows.
	Chosen bool `json:"chosen,omitempty"`
}

type batchTable struct {
	Folder     string           `json:"folder"`
	Definition table.Definition `json:"definition"`
	// Schema extends every schema in the blobs.
	Schema  json.RawMessage `json:"schema"`
	Offsets table.Offsets   `json:"offsets,omitzero"`
	// Strayed says to look for each key in all partitions, even if the key names one.
	Strayed bool `json:"strayed,omitempty"`
	// OrderBy lists the columns that decide between the changes of a key.
	OrderBy []string `json:"order_by,omitempty"`
}

func decodeBatch(data []byte) (b batch, err error) {
	err = versioned.DecodeRange("batch", data, oldestBatch, batchVersion, &b)
	return b, err
}

// The kinds of entry.
const (
	// entrySchema gives, as its data, the schema of the table's rows that follow in the batch.
	entrySchema = iota
	entryChange
	entryTruncate
	// entryDeleteAsOf is a delete that spares a newer row. Its data is its rank.
	entryDeleteAsOf
)

// entry is a piece of a blob. It is stored as its length in four bytes, and then its fields as Avro would.
type entry struct {
	kind, table, bucket int
	partition, key      []byte
	// data is the row of a change. A delete has none.
	data []byte
}

// spool writes the blob of the current checkpoint.
type spool struct{ staging.Buffer }

func (s *spool) add(kind, table int, at *address, data []byte) {
	start := len(s.Data)
	b := binary.LittleEndian.AppendUint32(s.Data, 0)
	for _, n := range [...]int{kind, table, at.bucket} {
		b = binary.AppendVarint(b, int64(n))
	}
	s.Data = append(rows.AppendText(rows.AppendText(b, at.partition), at.key), data...)
	binary.LittleEndian.PutUint32(s.Data[start:], uint32(len(s.Data)-start-4))
}

// readBlobs passes on the entries of a batch with so many tables. It reads each blob to its end, and so past its checksum.
func readBlobs(ctx context.Context, store checkpoint.BlobStore, blobs []checkpoint.Blob, tables int, each func(*entry) error) error {
	for _, blob := range blobs {
		r, err := store.Open(ctx, blob)
		if err == nil {
			err = errors.Join(readSpool(r, blob.Size, func(e *entry) error {
				if e.table < 0 || e.table >= tables {
					return checkpoint.ErrDamaged
				}
				return each(e)
			}), r.Close(), ctx.Err())
		}
		if err != nil {
			return fmt.Errorf("reading the rows in %s of the checkpoint store: %w", blob.Name, err)
		}
	}
	return nil
}

// upgrader brings the rows of a table's entries under one schema.
type upgrader struct {
	schema *rows.Type
	// older is the schema of the rows that come next, or nil if they are stored alike.
	older    *rows.Type
	upgraded []byte
}

// upgrade takes each entry of the table in turn, and replaces the data of one that is a row.
func (u *upgrader) upgrade(e *entry) (err error) {
	switch {
	case e.kind == entrySchema:
		if u.older, err = rows.Parse(string(e.data)); err != nil {
			return err
		}
		if err = u.schema.Extends(u.older); err == nil && u.older.Extends(u.schema) == nil && !u.schema.Retypes(u.older) {
			u.older = nil
		}
	case e.kind == entryChange && u.older != nil && len(e.data) > 0:
		u.upgraded, err = u.schema.Upgrade(u.upgraded[:0], u.older, e.data)
		e.data = u.upgraded
	}
	return err
}

// readSpool passes on the entries of a blob of some size. An entry is valid during the call.
func readSpool(blob io.Reader, size int64, each func(*entry) error) error {
	in := bufio.NewReaderSize(blob, 64<<10)
	var e entry
	buf := make([]byte, 4)
	for {
		if _, err := io.ReadFull(in, buf[:4]); errors.Is(err, io.EOF) && size == 0 {
			return nil
		} else if err != nil {
			return err
		}
		length := int64(binary.LittleEndian.Uint32(buf[:4]))
		if size -= 4 + length; size < 0 {
			return checkpoint.ErrDamaged
		}
		buf = slices.Grow(buf[:0], int(length))[:length]
		if _, err := io.ReadFull(in, buf); err != nil {
			return err
		}
		c := rows.Cursor{Rest: buf}
		e = entry{kind: int(c.Long()), table: int(c.Long()), bucket: int(c.Long()), partition: c.Text(), key: c.Text()}
		e.data = c.Rest
		if c.Err() != nil {
			return checkpoint.ErrDamaged
		}
		if err := each(&e); err != nil {
			return err
		}
	}
}
