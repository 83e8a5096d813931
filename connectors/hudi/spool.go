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
	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/table"
)

// batchVersion covers a batch and its blobs.
const batchVersion = 1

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
}

type batchTable struct {
	Folder     string           `json:"folder"`
	Definition table.Definition `json:"definition"`
	// Schema extends every schema in the blobs.
	Schema  json.RawMessage `json:"schema"`
	Offsets table.Offsets   `json:"offsets,omitzero"`
}

func decodeBatch(data []byte) (b batch, _ error) {
	var header struct{ Version int }
	err := json.Unmarshal(data, &header)
	if err == nil && header.Version != batchVersion {
		return b, fmt.Errorf("the stored batch has format %d, but this streamctl reads format %d; run the release that wrote it", header.Version, batchVersion)
	}
	if err == nil {
		err = json.Unmarshal(data, &b)
	}
	if err != nil {
		return b, fmt.Errorf("the stored batch is unreadable: %w", err)
	}
	return b, nil
}

// The kinds of entry.
const (
	// entrySchema gives, as its data, the schema of the table's rows that follow in the blob.
	entrySchema = iota
	entryChange
	entryTruncate
)

// entry is a piece of a blob. It is stored as its length in four bytes, and then its fields as Avro would.
type entry struct {
	kind, table, bucket int
	partition, key      []byte
	// data is the row of a change. A delete has none.
	data []byte
}

// spool writes the blob of the current checkpoint.
type spool struct {
	blobs checkpoint.BlobStore
	// blob is nil until there is something to write.
	blob   checkpoint.BlobWriter
	buffer []byte
}

func (s *spool) add(kind, table int, at *address, data []byte) {
	start := len(s.buffer)
	b := binary.LittleEndian.AppendUint32(s.buffer, 0)
	for _, n := range [...]int{kind, table, at.bucket} {
		b = binary.AppendVarint(b, int64(n))
	}
	s.buffer = append(rows.AppendText(rows.AppendText(b, at.partition), at.key), data...)
	binary.LittleEndian.PutUint32(s.buffer[start:], uint32(len(s.buffer)-start-4))
}

// writeOut writes the buffer if it holds at least so many bytes.
func (s *spool) writeOut(ctx context.Context, least int) (err error) {
	if len(s.buffer) < least {
		return nil
	}
	if s.blob == nil {
		if s.blob, err = s.blobs.Create(ctx); err != nil {
			return err
		}
	}
	_, err = s.blob.Write(s.buffer)
	s.buffer = s.buffer[:0]
	return err
}

// seal returns the blob, or none if nothing was added.
func (s *spool) seal(ctx context.Context) ([]checkpoint.Blob, error) {
	if err := s.writeOut(ctx, 1); err != nil || s.blob == nil {
		return nil, err
	}
	blob, err := s.blob.Seal()
	s.blob = nil
	return []checkpoint.Blob{blob}, err
}

func (s *spool) discard() error {
	if s.blob == nil {
		return nil
	}
	return s.blob.Discard()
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
		if e.data = c.Rest; c.Err() != nil {
			return checkpoint.ErrDamaged
		}
		if err := each(&e); err != nil {
			return err
		}
	}
}
