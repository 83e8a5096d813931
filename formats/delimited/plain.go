package delimited

import (
	"encoding/binary"
	"strconv"
	"strings"
	"unsafe"

	"streamctl/engine/value"
)

// plainArray is a short cut for bulk loads, which writes the payload of an array of strings itself.
// It declines a row that has a quote or a line feed or may have too many fields, and a dialect with a null marker or a longer delimiter.
func (d *decoder) plainArray(row string) (_ value.Value, ok bool) {
	if len(row) >= mostFields || len(d.delimiter) != 1 || d.null.set || strings.IndexByte(row, '\n') >= 0 || d.quote != "" && strings.IndexByte(row, d.quote[0]) >= 0 {
		return value.Value{}, false
	}
	// Rows share allocations, which also keeps them next to each other for whoever reads them. A row that outgrows the room gets its own.
	const roomBytes, leastRoom = 16 << 10, 512
	if cap(d.room) < leastRoom {
		d.room = make([]byte, 0, roomBytes)
	}
	payload := append(d.room, 0, 0, 0, 0) //nolint:gocritic // What is left is stored below.
	for n, more := int64(0), true; more; n++ {
		field, end := row, strings.IndexByte(row, d.delimiter[0])
		if more = end >= 0; more {
			field, row = row[:end], row[end+1:]
		}
		if n < 10 {
			payload = append(payload, byte(value.KindString), '0'+byte(n), 0)
		} else {
			payload = append(strconv.AppendInt(append(payload, byte(value.KindString)), n, 10), 0)
		}
		payload = append(append(binary.LittleEndian.AppendUint32(payload, uint32(len(field)+1)), field...), 0)
	}
	payload = append(payload, 0)
	binary.LittleEndian.PutUint32(payload, uint32(len(payload)))
	d.room = payload[len(payload):]
	return value.FromPayload(value.KindArray, unsafe.String(unsafe.SliceData(payload), len(payload))), true
}
