package mongodbtest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const opReply, opQuery, opMsg = 1, 2004, 2013

type header struct{ Length, RequestID, ResponseTo, OpCode int32 }

// listen serves a shard, or for nil the router, until the test ends. It returns the address.
func (d *Deployment) listen(t testing.TB, s *shard) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() {
		if err := listener.Close(); err != nil {
			t.Error(err)
		}
		serving.Wait()
	})
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				if err := d.serve(t.Context(), s, conn); err != nil {
					t.Errorf("the stand-in for MongoDB: %v", err)
				}
			})
		}
	})
	return listener.Addr().String()
}

// serve fails only on a message that it does not understand. A connection that breaks is the client's affair.
func (d *Deployment) serve(ctx context.Context, s *shard, conn net.Conn) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	for {
		h, body, open := receive(conn)
		if !open {
			return nil
		}
		command, answer, prefix, err := unwrap(h, body)
		if err != nil {
			return err
		}
		reply, err := d.answer(ctx, s, command)
		if errors.Is(err, HangUp) {
			return nil
		}
		if err != nil {
			return err
		}
		answer.Length = int32(binary.Size(answer) + len(prefix) + len(reply))
		if !transmit(conn, answer, append(prefix, reply...)) {
			return nil
		}
	}
}

func receive(conn net.Conn) (h header, body []byte, open bool) {
	if binary.Read(conn, binary.LittleEndian, &h) != nil {
		return h, nil, false
	}
	body = make([]byte, int(h.Length)-binary.Size(h))
	_, err := io.ReadFull(conn, body)
	return h, body, err == nil
}

func transmit(conn net.Conn, h header, body []byte) (open bool) {
	message, err := binary.Append(nil, binary.LittleEndian, h)
	if err == nil {
		_, err = conn.Write(append(message, body...))
	}
	return err == nil
}

// unwrap returns a message's command, and what precedes the document in its answer.
func unwrap(h header, body []byte) (command bson.Raw, answer header, prefix []byte, err error) {
	switch h.OpCode {
	case opMsg: // Flags, and the kind of the sole section.
		return body[5:], header{ResponseTo: h.RequestID, OpCode: opMsg}, make([]byte, 5), nil
	case opQuery: // Only a connection's first hello comes so: flags, a name, and two counts. The answer has flags, a cursor, an offset and a count.
		_, rest, _ := bytes.Cut(body[4:], []byte{0})
		return rest[8:], header{ResponseTo: h.RequestID, OpCode: opReply}, binary.LittleEndian.AppendUint32(make([]byte, 16), 1), nil
	default:
		return nil, answer, nil, fmt.Errorf("unknown opcode %d", h.OpCode)
	}
}
