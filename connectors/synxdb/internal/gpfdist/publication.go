package gpfdist

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

var (
	errWithdrawn = errors.New("the batch was withdrawn")
	errLostBlock = errors.New("another segment hung up with part of the batch")
	lineFeed     = []byte{'\n'}
)

// publication is a batch while its statement runs. Readers draw blocks from it, first come first served.
type publication struct {
	Batch
	blockSize    int
	writeTimeout time.Duration
	streams      sync.WaitGroup

	mu sync.Mutex
	// owner is the scan of the first reader.
	owner   scan
	reading map[net.Conn]struct{}
	// offset and drawn count the bytes and the rows that were handed out.
	offset int
	drawn  int64
	sent   Sent
	// fault, once set, ends every stream without the end marker.
	fault   error
	refused string
}

func newPublication(b Batch, blockSize int, writeTimeout time.Duration) *publication {
	return &publication{Batch: b, blockSize: blockSize, writeTimeout: writeTimeout, reading: map[net.Conn]struct{}{}}
}

// join admits a reader, who must then leave, or says why not.
func (p *publication) join(conn net.Conn, h http.Header) *refusal {
	asking, isSegment := scanOf(h)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case errors.Is(p.fault, errWithdrawn):
		return noBatch
	case !isSegment:
		return notSegment
	case p.Session != "" && h.Get("X-GP-SESSION-ID") != p.Session:
		return otherSession
	case p.sent.Readers > 0 && asking != p.owner:
		return otherScan
	}
	p.owner = asking
	p.sent.Readers++
	p.reading[conn] = struct{}{}
	p.streams.Add(1)
	return nil
}

func (p *publication) leave(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.reading, conn)
	p.streams.Done()
}

func (p *publication) noteRefusal(conn net.Conn, r *refusal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refused = fmt.Sprintf("%s: %s", hostOf(conn.RemoteAddr()), r.reason)
}

// stream sends blocks until none is left. A reader who comes late gets the end marker alone.
func (p *publication) stream(conn net.Conn) error {
	for head := []byte(acceptHead); ; head = head[:0] {
		b, err := p.draw(conn)
		if err != nil {
			_, writeErr := conn.Write(appendTextFrame(head, frameError, err.Error()))
			return errors.Join(err, writeErr)
		}
		if b.rows == 0 {
			_, err := conn.Write(appendFrameHead(head, frameData, 0))
			return err
		}
		head = b.appendHead(head, p.Name)
		_, err = (&net.Buffers{head, b.data}).WriteTo(conn)
		p.settle(&b, err)
		if err != nil {
			return err
		}
	}
}

// draw returns the next block, which is empty at the end, and gives conn the time to write it.
// It does that under the lock so as not to undo the deadline that withdraw sets.
func (p *publication) draw(conn net.Conn) (block, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fault != nil {
		return block{}, p.fault
	}
	if err := conn.SetWriteDeadline(time.Now().Add(p.writeTimeout)); err != nil {
		return block{}, err
	}
	data := cutBlock(p.Rows[p.offset:], p.blockSize)
	b := block{data: data, offset: int64(p.offset), before: p.drawn, rows: int64(bytes.Count(data, lineFeed))}
	p.offset += len(data)
	p.drawn += b.rows
	return b, nil
}

// cutBlock returns as many whole rows as fit in size, or one row if it is longer.
func cutBlock(rows []byte, size int) []byte {
	if len(rows) <= size {
		return rows
	}
	if end := bytes.LastIndexByte(rows[:size], '\n'); end >= 0 {
		return rows[:end+1]
	}
	return rows[:size+bytes.IndexByte(rows[size:], '\n')+1]
}

// settle records how the writing of a block ended.
func (p *publication) settle(b *block, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.sent.Rows += b.rows
	} else if p.fault == nil {
		p.fault = errLostBlock
	}
}

// withdraw interrupts the readers that are left and waits for them. It also returns the last refusal, if any.
func (p *publication) withdraw() (_ Sent, refused string) {
	p.mu.Lock()
	p.fault = errWithdrawn
	for conn := range p.reading {
		// This fails only on a closed connection, which holds nobody up.
		_ = conn.SetWriteDeadline(time.Unix(1, 0))
	}
	p.mu.Unlock()
	p.streams.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.sent.Unsent = p.drawn - p.sent.Rows + int64(bytes.Count(p.Rows[p.offset:], lineFeed))
	return p.sent, p.refused
}
