// Package pgproxy stands between a client and PostgreSQL. It can hold a COMMIT or its
// reply back, and can make the server pass for Greenplum. It does not speak TLS.
package pgproxy

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// Proxy forwards connections to one server.
type Proxy struct {
	listener net.Listener
	server   string
	rewrite  Rewrite
	trap     atomic.Pointer[Trap]

	ctx        context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

// Rewrite returns the statement that the server gets in place of the client's. session numbers the connections.
type Rewrite func(session int, statement string) string

// Start listens on loopback. rewrite may be nil.
func Start(server string, rewrite Rewrite) (_ *Proxy, err error) {
	p := &Proxy{server: server, rewrite: rewrite}
	if p.listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.goroutines.Go(func() {
		for session := 1; ; session++ {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			p.goroutines.Go(func() { p.serve(session, client) })
		}
	})
	return p, nil
}

// Addr returns the host and port to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close cuts all connections.
func (p *Proxy) Close() error {
	p.stop()
	defer p.goroutines.Wait()
	return p.listener.Close()
}

// Trap catches one COMMIT.
type Trap struct {
	// Sprung is closed once something is being held.
	Sprung chan struct{}
	reply  bool
	pass   chan bool
}

// HoldCommit keeps the next COMMIT from the server.
func (p *Proxy) HoldCommit() *Trap { return p.set(false) }

// HoldReply lets the next COMMIT happen, and keeps its reply from the client.
func (p *Proxy) HoldReply() *Trap { return p.set(true) }

func (p *Proxy) set(reply bool) *Trap {
	t := &Trap{Sprung: make(chan struct{}), reply: reply, pass: make(chan bool, 1)}
	p.trap.Store(t)
	return t
}

// Pass delivers what is held, even if its sender is gone by now.
func (t *Trap) Pass() { t.pass <- true }

// Cut drops what is held, and ends the connection.
func (t *Trap) Cut() { t.pass <- false }

func (t *Trap) hold(ctx context.Context) (pass bool) {
	close(t.Sprung)
	select {
	case pass = <-t.pass:
	case <-ctx.Done():
	}
	return pass
}

// serve ignores errors: either side's end is the connection's, and the other side notices.
func (p *Proxy) serve(session int, client net.Conn) {
	ctx, hangUp := context.WithCancel(p.ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.server)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	var awaited atomic.Pointer[Trap]
	p.goroutines.Go(func() {
		defer hangUp()
		relay(client, bufio.NewReader(server), func(kind byte, body []byte) ([]byte, bool) {
			if kind == 'C' && string(body) == "COMMIT\x00" {
				if t := awaited.Swap(nil); t != nil {
					return body, t.hold(p.ctx)
				}
			}
			return body, true
		})
	})

	in := bufio.NewReader(client)
	startup, err := readBody(in)
	if err != nil {
		return
	}
	if _, err := server.Write(frame(nil, startup)); err != nil {
		return
	}
	relay(server, in, func(kind byte, body []byte) ([]byte, bool) {
		if kind != 'P' {
			return body, true
		}
		parts := bytes.SplitN(body, []byte{0}, 3) // the name, the statement, the parameters' types
		if p.rewrite != nil {
			parts[1] = []byte(p.rewrite(session, string(parts[1])))
		}
		if string(parts[1]) == "COMMIT" {
			if t := p.trap.Swap(nil); t != nil && t.reply {
				awaited.Store(t)
			} else if t != nil {
				return body, t.hold(p.ctx)
			}
		}
		return bytes.Join(parts, []byte{0}), true
	})
}

// relay copies messages through edit, until that gives false or a side ends.
func relay(to io.Writer, from *bufio.Reader, edit func(kind byte, body []byte) ([]byte, bool)) {
	var out []byte
	for {
		kind, err := from.ReadByte()
		if err != nil {
			return
		}
		body, err := readBody(from)
		if err != nil {
			return
		}
		body, pass := edit(kind, body)
		if !pass {
			return
		}
		const enough = 64 << 10
		if out = frame(append(out, kind), body); from.Buffered() == 0 || len(out) > enough {
			if _, err := to.Write(out); err != nil {
				return
			}
			out = out[:0]
		}
	}
}

func readBody(from io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	body := make([]byte, max(size, 4)-4)
	_, err := io.ReadFull(from, body)
	return body, err
}

func frame(dst, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(slices.Grow(dst, len(body)+4), uint32(len(body)+4)), body...)
}
