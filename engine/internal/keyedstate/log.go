package keyedstate

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/value"
)

// A blob of state is a series of runs, which take effect in order. A run is a
// table's database, schema and name, a number of rows, and per row the canonical
// key and the value, which is its kind's byte and its payload. An empty value
// removes the row, and a run of no rows removes all of the table's. Numbers are
// unsigned varints, and each string follows its length.

// logWriter writes one blob. It keeps its first error.
type logWriter struct {
	blob checkpoint.BlobWriter
	err  error
	// size counts the rows' bytes.
	size int64

	// The run being gathered.
	table engine.Table
	rows  uint64
	run   []byte
	// out holds the runs that are not written yet.
	out []byte
}

const runBytes = 256 << 10

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

func (w *logWriter) row(table engine.Table, key string, v value.Value) error {
	if w.rows > 0 && (table != w.table || len(w.run) >= runBytes) {
		w.endRun()
	}
	before := len(w.run)
	w.table, w.rows, w.run = table, w.rows+1, appendString(w.run, key)
	if v.Missing() {
		w.run = append(w.run, 0)
	} else {
		w.run = append(append(binary.AppendUvarint(w.run, uint64(1+len(v.Payload()))), byte(v.Kind())), v.Payload()...)
	}
	w.size += int64(len(w.run) - before)
	return w.err
}

func (w *logWriter) clear(table engine.Table) error {
	if w.rows > 0 {
		w.endRun()
	}
	w.table = table
	w.endRun()
	return w.err
}

func (w *logWriter) endRun() {
	w.out = appendString(appendString(appendString(w.out, w.table.DB), w.table.Schema), w.table.Name)
	w.out = append(binary.AppendUvarint(w.out, w.rows), w.run...)
	if w.rows, w.run = 0, w.run[:0]; len(w.out) >= runBytes {
		w.writeOut()
	}
}

func (w *logWriter) writeOut() {
	if w.err == nil {
		_, w.err = w.blob.Write(w.out)
	}
	w.out = w.out[:0]
}

func (w *logWriter) seal() (checkpoint.Blob, error) {
	if w.rows > 0 {
		w.endRun()
	}
	if w.writeOut(); w.err != nil {
		return checkpoint.Blob{}, errors.Join(w.err, w.blob.Discard())
	}
	return w.blob.Seal()
}

// logVisitor takes what a blob holds.
type logVisitor interface {
	row(table engine.Table, key string, v value.Value) error
	clear(table engine.Table) error
}

// readLog passes on a blob's entries, but only the rows of the given groups.
func readLog(ctx context.Context, blobs checkpoint.BlobStore, blob checkpoint.Blob, groups Groups, to logVisitor) error {
	in, err := blobs.Open(ctx, blob)
	if err == nil {
		r := &logReader{in: bufio.NewReaderSize(in, runBytes), size: uint64(blob.Size)}
		err = errors.Join(r.visit(groups, to), in.Close())
	}
	if err != nil {
		return fmt.Errorf("reading state from %s: %w", blob.Name, err)
	}
	return nil
}

// logReader keeps its first error, and returns zero values from then on.
type logReader struct {
	in   *bufio.Reader
	size uint64
	err  error
}

func (r *logReader) visit(groups Groups, to logVisitor) error {
	for r.more() {
		table := engine.Table{DB: string(r.bytes()), Schema: string(r.bytes()), Name: string(r.bytes())}
		rows := r.number()
		if rows == 0 && r.err == nil {
			r.err = to.clear(table)
		}
		for ; rows > 0 && r.err == nil; rows-- {
			// Both are fresh memory, which nothing changes later.
			if key, encoded := r.bytes(), r.bytes(); r.err == nil && groups.holds(keys.StateGroup(key)) {
				r.err = readRow(table, borrow(key), borrow(encoded), to)
			}
		}
	}
	if errors.Is(r.err, io.EOF) || errors.Is(r.err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it ends within a row", checkpoint.ErrDamaged)
	}
	return r.err
}

func readRow(table engine.Table, key, encoded string, to logVisitor) error {
	var v value.Value
	if encoded != "" {
		v = value.FromPayload(value.Kind(encoded[0]), encoded[1:])
		if err := v.Validate(); err != nil && !errors.Is(err, value.ErrTooDeep) {
			return errors.Join(checkpoint.ErrDamaged, err)
		}
	}
	return to.row(table, key, v)
}

func (r *logReader) more() bool {
	if r.err != nil {
		return false
	}
	_, err := r.in.Peek(1)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return err == nil
}

func (r *logReader) number() (n uint64) {
	if r.err == nil {
		n, r.err = binary.ReadUvarint(r.in)
	}
	return n
}

func (r *logReader) bytes() []byte {
	length := r.number()
	if r.err == nil && length > r.size {
		r.err = checkpoint.ErrDamaged
	}
	if r.err != nil {
		return nil
	}
	buf := make([]byte, length)
	_, r.err = io.ReadFull(r.in, buf)
	return buf
}
