package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"net/textproto"
	"strconv"
	"strings"
)

func (c *cluster) dial(ctx context.Context) (net.Conn, error) {
	if c.tls == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", c.location.Host)
	}
	conn, err := (&tls.Dialer{Config: c.tls}).DialContext(ctx, "tcp", c.location.Host)
	if secure, ok := conn.(*tls.Conn); ok && secure.ConnectionState().NegotiatedProtocol == "h2" {
		return nil, errors.Join(errors.New("the server chose HTTP/2, under which a segment takes frames for rows"), conn.Close())
	}
	return conn, err
}

// request has the headers of Greenplum 6, in its order.
func (c *cluster) request(id int) string {
	return strings.Join([]string{
		"GET " + c.location.RequestURI() + " HTTP/1.1",
		"Host: " + c.location.Host,
		"Accept: */*",
		"X-GP-XID: " + c.transaction,
		"X-GP-CID: 4",
		"X-GP-SN: 0",
		"X-GP-SEGMENT-ID: " + strconv.Itoa(id),
		"X-GP-SEGMENT-COUNT: " + strconv.Itoa(c.segments),
		"X-GP-LINE-DELIM-STR: 0A",
		"X-GP-LINE-DELIM-LENGTH: 1",
		"X-GP-PROTO: 1",
		"X-GP-MASTER_HOST: 127.0.0.1",
		"X-GP-MASTER_PORT: 5432",
		"X-GP-CSVOPT: m0x 92q  0n1h0",
		fmt.Sprintf("X-GP_SEG_PG_CONF: /data/seg%d/postgresql.conf", id),
		fmt.Sprintf("X-GP_SEG_DATADIR: /data/seg%d", id),
		"X-GP-DATABASE: test",
		"X-GP-USER: test",
		"X-GP-SEG-PORT: " + strconv.Itoa(6000+id),
		"X-GP-SESSION-ID: " + c.session,
		"", "",
	}, "\r\n")
}

// readResponse passes each block to emit. It does without net/http, which would hide the case of header names.
func readResponse(conn io.Reader, emit func(block []byte) error) error {
	body, framed, err := readHead(bufio.NewReader(conn))
	if err != nil {
		return err
	}
	if framed {
		return readFrames(body, emit)
	}
	// Under protocol 0 a segment takes whatever comes for rows, even a cut one.
	rows, err := io.ReadAll(body)
	if err != nil || len(rows) == 0 {
		return err
	}
	if !bytes.HasSuffix(rows, []byte("\n")) {
		rows = append(rows, '\n')
	}
	return emit(rows)
}

func readHead(conn *bufio.Reader) (body io.Reader, framed bool, err error) {
	lines := textproto.NewReader(conn)
	status, err := lines.ReadLine()
	if err != nil {
		return nil, false, fmt.Errorf("no response: %w", err)
	}
	if words := strings.Fields(status); len(words) < 2 || !strings.HasPrefix(words[0], "HTTP/1.") || len(words[1]) != 3 || words[1][0] != '2' {
		return nil, false, fmt.Errorf("the server answered %q", status)
	}
	for body = conn; ; {
		line, err := lines.ReadLine()
		if err != nil || line == "" {
			return body, framed, err
		}
		name, content, _ := strings.Cut(line, ":")
		switch content = strings.TrimSpace(content); {
		case name == "X-GP-PROTO":
			framed = content == "1"
		case strings.EqualFold(name, "Transfer-Encoding") && strings.EqualFold(content, "chunked"):
			body = httputil.NewChunkedReader(conn)
		case strings.EqualFold(name, "Content-Length"):
			length, err := strconv.ParseInt(content, 10, 64)
			if err != nil {
				return nil, false, fmt.Errorf("the header Content-Length: %w", err)
			}
			body = io.LimitReader(conn, length)
		}
	}
}

func readFrames(body io.Reader, emit func(block []byte) error) error {
	var payload bytes.Buffer
	for {
		var head struct {
			Type   byte
			Length int32
		}
		if err := binary.Read(body, binary.BigEndian, &head); err != nil {
			return fmt.Errorf("the stream ends without the end marker: %w", err)
		}
		payload.Reset()
		if _, err := io.CopyN(&payload, body, int64(head.Length)); err != nil {
			return fmt.Errorf("the stream ends inside a %c frame: %w", head.Type, err)
		}
		switch {
		case head.Type == 'E':
			return fmt.Errorf("gpfdist error: %s", payload.Bytes())
		case head.Type == 'F' && head.Length >= 0 && head.Length <= 256:
		case (head.Type == 'O' || head.Type == 'L') && head.Length == 8:
		case head.Type != 'D' || head.Length < 0:
			return fmt.Errorf("bad frame of type %q and length %d", head.Type, head.Length)
		case head.Length == 0:
			return nil
		case !bytes.HasSuffix(payload.Bytes(), []byte("\n")):
			// A real segment would misread it only if another one got the rest.
			return errors.New("a block ends inside a row")
		default:
			if err := emit(payload.Bytes()); err != nil {
				return err
			}
		}
	}
}
