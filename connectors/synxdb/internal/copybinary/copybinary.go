// Package copybinary rewrites rows from COPY's text format in its binary one, which spares the server their parsing.
// It takes only spellings that mean the same under every setting of the server, and leaves all else to it.
package copybinary

import (
	"bytes"
	"encoding/binary"
)

// A Type appends the binary form of a field that is not null, or declines it.
type Type func(dst, field []byte) (_ []byte, ok bool)

// TypeOf returns the type with an OID, or nil if it is not supported.
func TypeOf(oid string) Type { return types[oid] }

var types = map[string]Type{
	"16": appendBool, "21": integer(2), "23": integer(4), "20": integer(8), "701": appendDouble, "1700": appendNumeric,
	"25": appendText, "1043": appendText, "1082": appendDate, "1114": appendTimestamp, "1184": appendInstant,
}

const header = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// Append appends a whole stream, unless a type declines a field. Each row must have a field for each type, and end with a line feed.
func Append(dst, rows []byte, columns []Type) (_ []byte, ok bool) {
	const null, lengthSize = 1<<32 - 1, 4
	out := append(dst, header...) //nolint:gocritic // dst is kept for a refusal.
	for len(rows) > 0 {
		out = binary.BigEndian.AppendUint16(out, uint16(len(columns)))
		for i, appendField := range columns {
			separator := byte('\t')
			if i == len(columns)-1 {
				separator = '\n'
			}
			end := bytes.IndexByte(rows, separator)
			if end < 0 {
				return dst, false
			}
			field, start := rows[:end], len(out)+lengthSize
			rows, out = rows[end+1:], binary.BigEndian.AppendUint32(out, null)
			if string(field) == `\N` {
				continue
			}
			if out, ok = appendField(out, field); !ok {
				return dst, false
			}
			binary.BigEndian.PutUint32(out[start-lengthSize:], uint32(len(out)-start))
		}
	}
	return append(out, 0xff, 0xff), true
}

var unescaped = [256]byte{'\\': '\\', 'n': '\n', 'r': '\r', 't': '\t'}

func appendText(dst, field []byte) ([]byte, bool) {
	for {
		at := bytes.IndexByte(field, '\\')
		if at < 0 {
			return append(dst, field...), true
		}
		if at+1 == len(field) || unescaped[field[at+1]] == 0 {
			return dst, false
		}
		dst, field = append(append(dst, field[:at]...), unescaped[field[at+1]]), field[at+2:]
	}
}

func appendBool(dst, field []byte) ([]byte, bool) {
	switch string(field) {
	case "true", "t":
		return append(dst, 1), true
	case "false", "f":
		return append(dst, 0), true
	}
	return dst, false
}
