package gpfdist

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"
)

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t testing.TB, c Config) *Server {
	s := must(Listen(t.Context(), &c, loopback, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// serve runs a statement that succeeds.
func serve(l *Location, b Batch, statement func()) Sent {
	return must(l.Serve(b, func() error { statement(); return nil }))
}

// request is a segment's, with old and new texts replaced.
func request(l *Location, replacements ...string) string {
	return strings.NewReplacer(replacements...).Replace("GET " + l.path +
		" HTTP/1.1\r\nHost: h\r\nX-GP-XID: 8-4\r\nX-GP-CID: 4\r\nX-GP-SN: 0\r\nX-GP-PROTO: 1\r\nX-GP-SESSION-ID: 8\r\n\r\n")
}

func send(t testing.TB, s *Server, request string) *net.TCPConn {
	conn := must(net.DialTCP("tcp", nil, must(net.ResolveTCPAddr("tcp", s.Address()))))
	t.Cleanup(func() { _ = conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Error(err)
	}
	must(io.WriteString(conn, request))
	return conn
}

// exchange returns the raw response.
func exchange(t testing.TB, s *Server, request string) string {
	conn := send(t, s, request)
	defer func() { _ = conn.Close() }()
	return string(must(io.ReadAll(conn)))
}

// blocksOf returns a response's data by first line number, and how the stream ended: "" for the end marker.
func blocksOf(response string) (blocks map[uint64]string, end string) {
	body, ok := bytes.CutPrefix([]byte(response), []byte(acceptHead))
	if !ok {
		return nil, response
	}
	blocks = map[uint64]string{}
	for line := uint64(0); len(body) >= 5; {
		frame, length := body[0], int(binary.BigEndian.Uint32(body[1:]))
		if 5+length > len(body) {
			break
		}
		payload := body[5 : 5+length]
		switch body = body[5+length:]; {
		case frame == 'L':
			line = binary.BigEndian.Uint64(payload)
		case frame == 'E':
			return blocks, string(payload)
		case frame == 'D' && length == 0:
			return blocks, string(body)
		case frame == 'D':
			blocks[line] = string(payload)
		}
	}
	return blocks, "cut"
}

func numberedRows(n, width int) []byte {
	var rows []byte
	for i := range n {
		rows = fmt.Appendf(rows, "%d\t%s\n", i+1, strings.Repeat("x", width))
	}
	return rows
}
