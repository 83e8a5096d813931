package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"

	"streamctl/engine"
)

// encoding is how a file stores text. The names are stored in checkpoints.
type encoding string

const (
	// encodingBytes is UTF-8, or anything else that is passed on as it is.
	encodingBytes encoding = "bytes"
	utf16LE       encoding = "utf-16le"
	utf16BE       encoding = "utf-16be"
)

// signatures are the ways a file can start that say what it is. Those with no encoding cannot be read.
var signatures = []struct {
	start    string
	encoding encoding
	refusal  string
}{
	{start: "\xff\xfe\x00\x00", refusal: "is UTF-32; save it as UTF-8"},
	{start: "\x00\x00\xfe\xff", refusal: "is UTF-32; save it as UTF-8"},
	{start: "\x1f\x8b\x08", refusal: "is compressed with gzip; unpack it first"},
	{start: "\x28\xb5\x2f\xfd", refusal: "is compressed with Zstandard; unpack it first"},
	{start: "PK\x03\x04", refusal: "is a ZIP archive or a workbook; unpack it, or export it as CSV"},
	{start: "\xef\xbb\xbf", encoding: encodingBytes},
	{start: "\xff\xfe", encoding: utf16LE},
	{start: "\xfe\xff", encoding: utf16BE},
}

// detectEncoding returns the encoding and the size of its byte order mark, or no encoding if it must see more.
func detectEncoding(start []byte, final bool) (_ encoding, mark int, _ error) {
	for _, s := range signatures {
		switch {
		case bytes.HasPrefix(start, []byte(s.start)) && s.encoding == "":
			return "", 0, fmt.Errorf("the input %s", s.refusal)
		case bytes.HasPrefix(start, []byte(s.start)):
			return s.encoding, len(s.start), nil
		case !final && bytes.HasPrefix([]byte(s.start), start):
			return "", 0, nil
		}
	}
	// Without a mark, UTF-16 gives itself away by a zero in each of its first characters.
	switch {
	case len(start) < 4 && !final && (len(start) < 2 || bytes.IndexByte(start, 0) >= 0):
		return "", 0, nil
	case len(start) >= 4 && start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0:
		return utf16LE, 0, nil
	case len(start) >= 4 && start[0] == 0 && start[1] != 0 && start[2] == 0 && start[3] != 0:
		return utf16BE, 0, nil
	default:
		return encodingBytes, 0, nil
	}
}

// queue is bytes that are added at one end and taken from the other.
type queue struct {
	buf   []byte
	taken int
}

func (q *queue) bytes() []byte { return q.buf[q.taken:] }

// reserve makes room to append n bytes to buf.
func (q *queue) reserve(n int) {
	rest := q.bytes()
	if need := len(rest) + n; need > cap(q.buf) {
		// Doubling stops where no record needs more.
		q.buf = append(make([]byte, 0, max(need, min(2*len(rest), engine.MaxRecordSize+2*chunkSize))), rest...)
	} else if q.taken > 0 {
		q.buf = q.buf[:copy(q.buf, rest)]
	}
	q.taken = 0
}

func (q *queue) drop(n int) {
	if q.taken += n; q.taken == len(q.buf) {
		*q = queue{} // A file that has been caught up with holds no memory.
	}
}

// text holds what has been read from a file but not yet used, and presents
// UTF-16 as UTF-8 while keeping track of the bytes in the file.
type text struct {
	at *position
	// raw starts at the end of at.Read.
	raw queue
	// For UTF-16, decoded is the first transcoded bytes of raw.
	decoded    queue
	transcoded int
}

func (t *text) isUTF16() bool { return t.at.Encoding == utf16LE || t.at.Encoding == utf16BE }

// add appends the next bytes of the file. final says that none follow.
func (t *text) add(chunk []byte, final bool) error {
	t.raw.reserve(len(chunk))
	t.raw.buf = append(t.raw.buf, chunk...)
	if t.at.Encoding == "" && len(t.raw.bytes()) > 0 {
		found, mark, err := detectEncoding(t.raw.bytes(), final)
		if err != nil {
			return err
		}
		t.at.Encoding = found
		t.dropRaw(mark)
	}
	if !t.isUTF16() {
		return nil
	}
	t.transcode()
	if final && t.transcoded < len(t.raw.bytes()) {
		return errors.New("the input ends in the middle of a UTF-16 character; it is cut short, or not UTF-16 throughout")
	}
	return nil
}

// transcode decodes all complete characters. Unlike a library decoder it keeps half
// a surrogate pair, as three bytes that are not valid UTF-8, so that its record can be rejected.
func (t *text) transcode() {
	unit := binary.LittleEndian.Uint16
	if t.at.Encoding == utf16BE {
		unit = binary.BigEndian.Uint16
	}
	rest := t.raw.bytes()[t.transcoded:]
	t.decoded.reserve(len(rest) / 2 * 3)
	for len(rest) >= 2 {
		r, size := rune(unit(rest)), 2
		if isHigh := r&0xfc00 == 0xd800; isHigh {
			if len(rest) < 4 {
				break
			}
			if pair := utf16.DecodeRune(r, rune(unit(rest[2:]))); pair != utf8.RuneError {
				r, size = pair, 4
			}
		}
		if utf16.IsSurrogate(r) {
			t.decoded.buf = append(t.decoded.buf, 0xe0|byte(r>>12), 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			t.decoded.buf = utf8.AppendRune(t.decoded.buf, r)
		}
		rest = rest[size:]
		t.transcoded += size
	}
}

// bytes returns the unused text. It is valid until the next add.
func (t *text) bytes() []byte {
	if t.at.Encoding == encodingBytes {
		return t.raw.bytes()
	}
	return t.decoded.bytes()
}

// source returns the bytes of the file behind the first n bytes of the text.
func (t *text) source(n int) []byte {
	if !t.isUTF16() {
		return t.raw.bytes()[:n]
	}
	size := 0
	for _, c := range t.decoded.bytes()[:n] {
		switch {
		case c >= 0xf0:
			size += 4
		case utf8.RuneStart(c):
			size += 2
		}
	}
	return t.raw.bytes()[:size]
}

// use moves the position over the first n bytes of the text.
func (t *text) use(n int) {
	size := len(t.source(n))
	if t.isUTF16() {
		t.decoded.drop(n)
		t.transcoded -= size
	}
	t.dropRaw(size)
}

func (t *text) dropRaw(n int) {
	t.at.Read.extend(t.raw.bytes()[:n])
	t.raw.drop(n)
}
