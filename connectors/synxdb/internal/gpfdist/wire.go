package gpfdist

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
)

// acceptHead announces protocol 1, whose end marker tells a whole stream from a cut one.
const acceptHead = "HTTP/1.0 200 ok\r\nContent-Type: text/plain\r\nX-GP-PROTO: 1\r\nCache-Control: no-cache\r\nConnection: close\r\n\r\n"

// A frame is one of these types, a 32-bit length and a payload.
const (
	frameName   = 'F'
	frameOffset = 'O'
	frameLine   = 'L'
	// frameData with no payload is the end marker.
	frameData  = 'D'
	frameError = 'E'
)

// maxNameLength is the most that a segment takes in a frameName.
const maxNameLength = 256

func appendFrameHead(dst []byte, frame byte, length int) []byte {
	return binary.BigEndian.AppendUint32(append(dst, frame), uint32(length))
}

func appendTextFrame(dst []byte, frame byte, text string) []byte {
	return append(appendFrameHead(dst, frame, len(text)), text...)
}

func appendNumberFrame(dst []byte, frame byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(appendFrameHead(dst, frame, 8), uint64(n))
}

// block is a run of whole rows.
type block struct {
	data []byte
	// offset and before count the bytes and the rows of the batch that precede it.
	offset, before int64
	rows           int64
}

// appendHead appends all that precedes the block's data.
func (b *block) appendHead(dst []byte, name string) []byte {
	dst = appendTextFrame(dst, frameName, name)
	dst = appendNumberFrame(dst, frameOffset, b.offset)
	dst = appendNumberFrame(dst, frameLine, b.before+1)
	return appendFrameHead(dst, frameData, len(b.data))
}

// refusal is a status line, which fails the reader's statement.
type refusal struct {
	status int
	reason string
}

var (
	notAllowed   = &refusal{http.StatusForbidden, "the address is not listed in allow"}
	notRead      = &refusal{http.StatusMethodNotAllowed, "only readable external tables are served"}
	noBatch      = &refusal{http.StatusNotFound, "no such batch"}
	notSegment   = &refusal{http.StatusBadRequest, "not a segment that reads with gpfdist protocol 1"}
	otherSession = &refusal{http.StatusForbidden, "the batch is for another database session"}
	otherScan    = &refusal{http.StatusConflict, "another scan has claimed the batch"}
)

func (r *refusal) writeTo(w io.Writer) error {
	_, err := fmt.Fprintf(w, "HTTP/1.0 %d %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", r.status, r.reason)
	return err
}

// scan identifies one reading of an external table. All its segments share one cursor.
type scan struct{ transaction, command, number string }

// scanOf reports false unless the headers are those of a segment that speaks protocol 1.
func scanOf(h http.Header) (scan, bool) {
	s := scan{h.Get("X-GP-XID"), h.Get("X-GP-CID"), h.Get("X-GP-SN")}
	return s, h.Get("X-GP-PROTO") == "1" && s.transaction != "" && s.command != "" && s.number != ""
}
