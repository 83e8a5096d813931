package dataflow

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/keys"
)

// keyedState implements engine.State in memory, for a range of key groups.
//
// Its blob holds, per table: database, schema and name, the number of rows,
// and per row the canonical key and the value, which is its kind's byte and its
// payload. Numbers are unsigned varints, and each string follows its length.
type keyedState struct {
	first, last int
	tables      map[engine.Table]map[string]value.Value
	key         []byte
	// saved is what the last checkpoint holds. It is used again until something changes.
	saved   []checkpoint.KeyedState
	changed bool
}

func newKeyedState(first, last int) *keyedState {
	return &keyedState{first: first, last: last, tables: map[engine.Table]map[string]value.Value{}}
}

func (s *keyedState) Get(table engine.Table, key value.Value) (value.Value, error) {
	s.key = keys.Append(s.key[:0], key)
	return s.tables[table][string(s.key)], nil
}

func (s *keyedState) Put(table engine.Table, key, v value.Value) error {
	s.key, s.changed = keys.Append(s.key[:0], key), true
	if !s.owns(s.key) {
		return errors.New("an operator may keep state only under the keys of the records that it is given")
	}
	if !v.Missing() {
		s.rows(table)[string(s.key)] = v.Clone()
		return nil
	}
	if delete(s.tables[table], string(s.key)); len(s.tables[table]) == 0 {
		delete(s.tables, table)
	}
	return nil
}

func (s *keyedState) Clear(table engine.Table) error {
	delete(s.tables, table)
	s.changed = true
	return nil
}

func (s *keyedState) owns(key []byte) bool {
	group := keys.Group(key)
	return s.first <= group && group <= s.last
}

func (s *keyedState) rows(table engine.Table) map[string]value.Value {
	if s.tables[table] == nil {
		s.tables[table] = map[string]value.Value{}
	}
	return s.tables[table]
}

func (s *keyedState) save(ctx context.Context, blobs checkpoint.BlobStore) ([]checkpoint.KeyedState, error) {
	if len(s.tables) == 0 {
		return nil, nil
	}
	if !s.changed {
		return s.saved, nil
	}
	w, err := blobs.Create(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.encode(w); err != nil {
		return nil, errors.Join(err, w.Discard())
	}
	blob, err := w.Seal()
	s.saved, s.changed = []checkpoint.KeyedState{{First: s.first, Last: s.last, Blob: blob}}, false
	return s.saved, err
}

func (s *keyedState) encode(w io.Writer) error {
	const chunkSize = 256 << 10
	var buf []byte
	for table, rows := range s.tables {
		for _, part := range [...]string{table.DB, table.Schema, table.Name} {
			buf = append(binary.AppendUvarint(buf, uint64(len(part))), part...)
		}
		buf = binary.AppendUvarint(buf, uint64(len(rows)))
		for key, v := range rows {
			buf = append(binary.AppendUvarint(buf, uint64(len(key))), key...)
			buf = append(append(binary.AppendUvarint(buf, uint64(1+len(v.Payload()))), byte(v.Kind())), v.Payload()...)
			if len(buf) >= chunkSize {
				if _, err := w.Write(buf); err != nil {
					return err
				}
				buf = buf[:0]
			}
		}
	}
	_, err := w.Write(buf)
	return err
}

// load takes this range's rows from a checkpoint that may have had another parallelism.
func (s *keyedState) load(ctx context.Context, blobs checkpoint.BlobStore, stored []checkpoint.KeyedState) error {
	for _, part := range stored {
		if part.Last < s.first || part.First > s.last {
			continue
		}
		r, err := blobs.Open(ctx, part.Blob)
		if err == nil {
			err = errors.Join(s.decode(r, part.Blob.Size), r.Close())
		}
		if err != nil {
			return fmt.Errorf("restoring state from %s: %w", part.Blob.Name, err)
		}
		s.saved, s.changed = []checkpoint.KeyedState{part}, part.First != s.first || part.Last != s.last
	}
	return nil
}

func (s *keyedState) decode(blob io.Reader, size int64) error {
	r := &stateReader{in: bufio.NewReader(blob), size: uint64(size)}
	for r.more() {
		table := engine.Table{DB: r.string(), Schema: r.string(), Name: r.string()}
		for rows := r.number(); rows > 0 && r.err == nil; rows-- {
			key, encoded := r.string(), r.string()
			if encoded == "" {
				return errors.Join(checkpoint.ErrDamaged, r.err)
			}
			v := value.FromPayload(value.Kind(encoded[0]), encoded[1:])
			if err := v.Validate(); err != nil && !errors.Is(err, value.ErrTooDeep) {
				return errors.Join(checkpoint.ErrDamaged, err)
			}
			if s.owns([]byte(key)) {
				s.rows(table)[key] = v
			}
		}
	}
	return r.err
}

// stateReader keeps its first error, and returns zero values from then on.
type stateReader struct {
	in   *bufio.Reader
	size uint64
	err  error
}

func (r *stateReader) more() bool {
	if r.err != nil {
		return false
	}
	_, err := r.in.Peek(1)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return err == nil
}

func (r *stateReader) number() (n uint64) {
	if r.err == nil {
		n, r.err = binary.ReadUvarint(r.in)
	}
	return n
}

func (r *stateReader) string() string {
	length := r.number()
	if r.err == nil && length > r.size {
		r.err = checkpoint.ErrDamaged
	}
	if r.err != nil {
		return ""
	}
	buf := make([]byte, length)
	_, r.err = io.ReadFull(r.in, buf)
	return string(buf)
}
