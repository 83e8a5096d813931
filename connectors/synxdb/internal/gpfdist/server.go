// Package gpfdist serves batches of rows to the segments of a Greenplum-family
// database, which fetch them over HTTP while a statement reads an external table.
package gpfdist

import (
	"cmp"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	defaultBlockSize = 128 << 10
	requestTimeout   = 30 * time.Second
	// A segment stops reading while its statement waits, as for a lock, so this is only a last resort.
	defaultWriteTimeout = 10 * time.Minute
)

// Server is a listening gpfdist server. It is safe for concurrent use.
type Server struct {
	scheme, address string
	allow           []netip.Prefix
	log             *slog.Logger
	blockSize       int
	writeTimeout    time.Duration

	http    *http.Server
	stopped chan error

	mu        sync.Mutex
	locations []*Location
}

// Listen starts a server for a valid Config. local is this end of the
// connection to the database, which stands in for the hosts that c leaves out.
func Listen(ctx context.Context, c *Config, local net.Addr, log *slog.Logger) (*Server, error) {
	s := &Server{scheme: "gpfdist", log: log, blockSize: defaultBlockSize, writeTimeout: defaultWriteTimeout, stopped: make(chan error, 1)}
	for _, text := range c.Allow {
		network, err := parseNetwork(text)
		if err != nil {
			return nil, err
		}
		s.allow = append(s.allow, network)
	}
	host, port, err := c.advertised()
	if err != nil {
		return nil, err
	}
	secure, err := c.TLS.load()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(c.Listen, net.JoinHostPort(hostOf(local), "0")))
	if err != nil {
		return nil, fmt.Errorf("starting the gpfdist server: %w", err)
	}
	bound := addrPortOf(listener.Addr())
	if bound.Addr().IsUnspecified() {
		host = cmp.Or(host, hostOf(local))
	}
	s.address = net.JoinHostPort(cmp.Or(host, hostOf(listener.Addr())), cmp.Or(port, fmt.Sprint(bound.Port())))
	if secure != nil {
		s.scheme, listener = "gpfdists", tls.NewListener(listener, secure)
	}
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		ReadHeaderTimeout: requestTimeout,
		MaxHeaderBytes:    32 << 10,
		// A segment takes any bare 200 for an empty table.
		DisableGeneralOptionsHandler: true,
		Protocols:                    new(http.Protocols),
		ErrorLog:                     slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	s.http.Protocols.SetHTTP1(true)
	go func() { s.stopped <- s.http.Serve(listener) }()
	return s, nil
}

// addrPortOf returns the zero AddrPort for anything but TCP.
func addrPortOf(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	found := tcp.AddrPort()
	return netip.AddrPortFrom(found.Addr().Unmap().WithZone(""), found.Port())
}

// hostOf takes the other end of a Unix socket to be on this machine.
func hostOf(addr net.Addr) string {
	if ip := addrPortOf(addr).Addr(); ip.IsValid() {
		return ip.String()
	}
	return "127.0.0.1"
}

// Address returns the host and port that segments are told to connect to.
func (s *Server) Address() string { return s.address }

// Close stops listening and closes every Location. It may be called once.
func (s *Server) Close() error {
	closeErr := s.http.Close()
	s.mu.Lock()
	locations := slices.Clone(s.locations)
	s.mu.Unlock()
	for _, l := range locations {
		l.Close()
	}
	if err := <-s.stopped; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("gpfdist server: %w", err)
	}
	return closeErr
}

// handle writes the response itself, because a segment shows its user nothing
// of a refusal but the status line, and needs one header's name in upper case.
func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "gpfdist needs HTTP/1", http.StatusHTTPVersionNotSupported)
		return
	}
	if err := errors.Join(s.answer(conn, r), conn.Close()); err != nil {
		s.log.Debug("a gpfdist response was cut short", "reader", conn.RemoteAddr(), "error", err)
	}
}

func (s *Server) answer(conn net.Conn, r *http.Request) error {
	p := s.published(r.URL.Path)
	refused := s.screen(conn, r)
	if refused == nil && p == nil {
		refused = noBatch
	}
	if refused == nil {
		refused = p.join(conn, r.Header)
	}
	if refused == nil {
		defer p.leave(conn)
		return p.stream(conn)
	}
	// Only those who know a path are worth a warning: anyone can scan a port.
	level := slog.LevelDebug
	if p != nil {
		level = slog.LevelWarn
		p.noteRefusal(conn, refused)
	}
	s.log.Log(r.Context(), level, "refused a gpfdist request", "reader", conn.RemoteAddr(), "reason", refused.reason)
	if err := conn.SetWriteDeadline(time.Now().Add(requestTimeout)); err != nil {
		return err
	}
	return refused.writeTo(conn)
}

// screen refuses what no batch would be served to.
func (s *Server) screen(conn net.Conn, r *http.Request) *refusal {
	from := addrPortOf(conn.RemoteAddr()).Addr()
	switch {
	case len(s.allow) > 0 && !slices.ContainsFunc(s.allow, func(network netip.Prefix) bool { return network.Contains(from) }):
		return notAllowed
	case r.Method != http.MethodGet:
		return notRead
	default:
		return nil
	}
}

// published returns the batch at a path, or nil. Its duration tells nothing of the paths that exist.
func (s *Server) published(path string) (found *publication) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.locations {
		if subtle.ConstantTimeCompare([]byte(path), []byte(l.path)) == 1 {
			found = l.current.Load()
		}
	}
	return found
}
