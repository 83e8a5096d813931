package table

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/internal/objects"
)

const (
	blockMagic = "#HUDI#"
	// blockPrefix is the magic and the length, which does not count them.
	blockPrefix      = int64(len(blockMagic) + 8)
	logFormatVersion = 1
	contentVersion   = 3
	// blockBytes is the size at which a block is ended.
	blockBytes = 4 << 20

	blockCommand = 0
	blockDelete  = 1
	blockAvro    = 3
	blockParquet = 5

	headerInstant = 0
	headerTarget  = 1
	headerSchema  = 2
	headerCommand = 3
)

var (
	errCorrupt = errors.New("a log block is corrupt")
	errTorn    = errors.New("the last log block is cut short")
)

type header struct {
	key  uint32
	text string
}

func writeBlock(w io.Writer, kind uint32, headers []header, content ...[]byte) error {
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, logFormatVersion), kind)
	head = binary.BigEndian.AppendUint32(head, uint32(len(headers)))
	for _, h := range headers {
		head = append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(head, h.key), uint32(len(h.text))), h.text...)
	}
	var contentSize uint64
	for _, piece := range content {
		contentSize += uint64(len(piece))
	}
	head = binary.BigEndian.AppendUint64(head, contentSize)
	const footerSize = 4 + 8 // An empty map, and the length again.
	size := uint64(len(head)) + contentSize + footerSize
	pieces := append([][]byte{binary.BigEndian.AppendUint64([]byte(blockMagic), size), head}, content...)
	for _, piece := range append(pieces, binary.BigEndian.AppendUint64(make([]byte, 4), size+uint64(len(blockMagic)))) {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// logWriter writes the changes of one instant, which has at most one for a key.
type logWriter struct {
	out               io.Writer
	headers           []header
	partition, fileID string

	data, deletes        []byte
	dataRows, deleteRows int
}

func (w *logWriter) Add(r *rows.Row) error {
	start := len(w.data)
	w.data = r.Append(append(w.data, 0, 0, 0, 0), w.partition, w.fileID)
	binary.BigEndian.PutUint32(w.data[start:], uint32(len(w.data)-start-4))
	w.dataRows++
	return w.flushIfFull()
}

func (w *logWriter) delete(key []byte) error {
	// The ordering value is the int 0, which means "whatever came before". A long 0 does not.
	const notNull, intWrapper = 2, 4
	w.deletes = rows.AppendText(append(w.deletes, notNull), key)
	w.deletes = append(rows.AppendText(append(w.deletes, notNull), w.partition), intWrapper, 0)
	w.deleteRows++
	return w.flushIfFull()
}

func (w *logWriter) flushIfFull() error {
	if len(w.data)+len(w.deletes) < blockBytes {
		return nil
	}
	return w.flush()
}

func (w *logWriter) flush() (err error) {
	start := func(n int) []byte {
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, contentVersion), uint32(n))
	}
	if w.dataRows > 0 {
		err = writeBlock(w.out, blockAvro, w.headers, start(w.dataRows), w.data)
	}
	if w.deleteRows > 0 && err == nil {
		count := binary.AppendVarint(nil, int64(w.deleteRows))
		err = writeBlock(w.out, blockDelete, w.headers, start(len(count)+len(w.deletes)+1), count, w.deletes, []byte{0})
	}
	w.data, w.deletes, w.dataRows, w.deleteRows = w.data[:0], w.deletes[:0], 0, 0
	return err
}

// block is a log block without its content.
type block struct {
	path    string
	kind    uint32
	headers map[uint32]string
	// The content lies between the first two offsets, and the block between the others.
	contentStart, contentEnd, start, end int64
}

// scanLog reads the headers of a log's blocks.
func (t *Table) scanLog(ctx context.Context, path string, size int64) (blocks []block, _ error) {
	for offset := int64(0); offset < size; {
		r, err := t.store.Open(ctx, path, offset, objects.ToEnd)
		if err != nil {
			return nil, err
		}
		b, err := readBlock(bufio.NewReader(r), offset, size)
		switch err = errors.Join(err, r.Close()); {
		case errors.Is(err, errTorn) && t.properties.foreign:
			return blocks, nil // Java's writer appends in place, so a crash leaves this. It was never committed.
		case err != nil:
			return nil, fmt.Errorf("%s, at byte %d: %w", path, offset, err)
		}
		b.path = path
		blocks, offset = append(blocks, b), b.end
	}
	return blocks, nil
}

// readBlock reads as far as the content of the block that starts at offset in a file of some size.
func readBlock(r io.Reader, offset, size int64) (b block, err error) {
	b.start, b.end, b.headers = offset, size, map[uint32]string{}
	take := func(n uint64) []byte {
		if err == nil && n > uint64(b.end-offset) {
			err = errCorrupt
		}
		if err != nil {
			return make([]byte, 8)
		}
		taken := make([]byte, n)
		_, err = io.ReadFull(r, taken)
		offset += int64(n)
		return taken
	}
	if size-offset < blockPrefix {
		return b, errTorn
	}
	magic, length := take(uint64(len(blockMagic))), binary.BigEndian.Uint64(take(8))
	switch {
	case err != nil:
		return b, err
	case string(magic) != blockMagic:
		return b, errCorrupt
	case length > uint64(size-offset):
		return b, errTorn
	}
	b.end = offset + int64(length)
	word := func() uint32 { return binary.BigEndian.Uint32(take(4)) }
	version := word()
	b.kind = word()
	for count := word(); count > 0 && err == nil; count-- {
		key := word()
		b.headers[key] = string(take(uint64(word())))
	}
	contentSize := binary.BigEndian.Uint64(take(8))
	if err == nil && (version != logFormatVersion || b.end-offset < 8 || contentSize > uint64(b.end-offset-8)) {
		err = errCorrupt
	}
	b.contentStart, b.contentEnd = offset, offset+int64(contentSize)
	return b, err
}

// readContent passes on the block's rows, under the block's schema or for Parquet under withMeta, and its deleted keys.
func (b *block) readContent(r io.ReaderAt, withMeta *rows.Type, row func(datum []byte) error, deleted func(key []byte) error) error {
	rest := make([]byte, b.end-b.contentStart)
	if _, err := r.ReadAt(rest, b.contentStart); err != nil {
		return err
	}
	content := rest[:b.contentEnd-b.contentStart]
	switch {
	case int64(binary.BigEndian.Uint64(rest[len(rest)-8:])) != b.end-b.start-8:
		return errCorrupt
	case b.kind == blockParquet:
		return rows.ReadParquet(bytes.NewReader(content), int64(len(content)), withMeta, row)
	case len(content) < 8:
		return errCorrupt
	case b.kind == blockAvro:
		return readData(content[8:], binary.BigEndian.Uint32(content[4:]), row)
	case b.kind == blockDelete && binary.BigEndian.Uint32(content) == contentVersion:
		return readDeletes(content[8:], deleted)
	default:
		return fmt.Errorf("streamctl cannot read a log block of type %d and version %d; compact the table with Hudi", b.kind, binary.BigEndian.Uint32(content))
	}
}

func readData(content []byte, count uint32, row func(datum []byte) error) error {
	for range count {
		if len(content) < 4 || uint64(binary.BigEndian.Uint32(content)) > uint64(len(content)-4) {
			return errCorrupt
		}
		end := 4 + int(binary.BigEndian.Uint32(content))
		if err := row(content[4:end]); err != nil {
			return err
		}
		content = content[end:]
	}
	return nil
}

func readDeletes(content []byte, deleted func(key []byte) error) error {
	// The branches of an ordering value that are not a varint.
	const null, boolean, float, double, binaryData, text, decimal = 0, 1, 4, 5, 6, 7, 9
	c := rows.Cursor{Rest: content}
	for count := c.Block(); count > 0; count = c.Block() {
		for range count {
			key := c.OptionalText()
			c.OptionalText()
			switch c.Long() {
			case null:
			case boolean:
				c.Take(1)
			case float:
				c.Take(4)
			case double:
				c.Take(8)
			case binaryData, text, decimal:
				c.Text()
			default:
				c.Long()
			}
			if c.Err() != nil {
				return errCorrupt
			}
			if err := deleted(key); err != nil {
				return err
			}
		}
	}
	return c.Err()
}
