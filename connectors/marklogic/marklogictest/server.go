// Package marklogictest is a stand-in for a MarkLogic REST server, for tests and for trying jobs
// by hand. It evaluates Optic plans over typed views in memory, stores documents, checks logins
// and injects faults. What it does not implement it refuses by name.
//
// It was written from MarkLogic's documentation and clients, not from a running server. It must
// import nothing else of streamctl, so that it cannot share a mistake with the marklogic source.
//
// This package is not a stable API.
package marklogictest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync"
	"testing"
)

const (
	defaultDatabase = "Documents"
	maxRequestBytes = 16 << 20
	// firstTimestamp has 17 digits, as real ones do, so that a float64 cannot hold its successors.
	firstTimestamp = 17_000_000_000_000_000
)

// Options describes a server. The zero value is plain HTTP with digest login on any free port.
type Options struct {
	Port int
	Auth Auth
	// TLS is implied by Certificate and by MutualTLS.
	TLS bool
	// MutualTLS demands a client certificate besides the login.
	MutualTLS bool
	// BasePath, such as "/ml/app", comes before "/v1".
	BasePath string
	// Database holds the views and documents. If it is set, requests that do not name it see an
	// empty database.
	Database string
	// Roles exist besides rest-reader and rest-writer, which the user holds, rest-admin and admin.
	Roles []string
	// NonceUses is how many requests a digest nonce is good for. Zero is no limit.
	NonceUses int
	// Seed decides the order of ties and the sizes of chunks.
	Seed uint64
	// MaxChunk, if positive, has results sent in pieces of 1 to MaxChunk bytes.
	MaxChunk int

	// The rest choose between behaviours of which it is not known which a real server has.

	// QuoteBigNumbers sends integers and decimals of more than 15 digits as JSON strings.
	QuoteBigNumbers bool
	// OmitNullCells leaves null cells out of JSON objects and XML rows.
	OmitNullCells bool
	// HeaderTypesFromFirstRow lists a column as "null" if its first cell is.
	HeaderTypesFromFirstRow bool
	// QueryErrorsAs400 answers a failed query with 400 and its code, not 500 and "INTERNAL ERROR".
	QueryErrorsAs400 bool
	// StaleTimestampIsEmpty answers a timestamp from before a Merge with no rows, not an error.
	StaleTimestampIsEmpty bool
}

// A Server is a running stand-in. Its methods may be called from any goroutine.
type Server struct {
	// URL includes the base path and has no trailing slash.
	URL string
	// Certificates is set if the server uses TLS.
	Certificates Certificates

	opts   Options
	logins *logins
	close  func() error

	mu        sync.Mutex
	random    *rand.Rand
	databases map[string]*database
	now       uint64 // The timestamp of the last commit.
	mergedAt  uint64
	faults    map[Endpoint][]Fault
	faultFor  func(Request) Fault
	requests  []*Request
}

type database struct {
	views     map[viewName]*View
	documents map[string]Document
}

// Start returns a server that listens on loopback until Close.
func Start(opts Options) (*Server, error) {
	opts.Database = cmp.Or(opts.Database, defaultDatabase)
	s := &Server{
		opts:      opts,
		logins:    newLogins(opts),
		random:    rand.New(rand.NewPCG(opts.Seed, 0)),
		databases: map[string]*database{},
		now:       firstTimestamp,
		faults:    map[Endpoint][]Fault{},
	}
	for _, name := range []string{defaultDatabase, opts.Database} {
		s.databases[name] = &database{views: map[viewName]*View{}, documents: map[string]Document{}}
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+strconv.Itoa(opts.Port))
	if err != nil {
		return nil, fmt.Errorf("start the MarkLogic stand-in: %w", err)
	}
	scheme := "http"
	if opts.TLS || opts.MutualTLS || opts.Auth == Certificate {
		secured, certificates, err := secure(listener, opts.MutualTLS)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("make the MarkLogic stand-in's certificates: %w", err), listener.Close())
		}
		scheme, listener, s.Certificates = "https", secured, certificates
	}
	s.URL = scheme + "://" + listener.Addr().String() + opts.BasePath

	server := &http.Server{Handler: http.HandlerFunc(s.serve), ErrorLog: log.New(withoutHandshakeErrors{}, "", 0)}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	s.close = sync.OnceValue(func() error {
		closeErr := server.Close()
		if err := <-served; !errors.Is(err, http.ErrServerClosed) {
			return errors.Join(err, closeErr)
		}
		return closeErr
	})
	return s, nil
}

// StartForTest starts a server that is closed when the test ends.
func StartForTest(t testing.TB, opts Options) *Server {
	t.Helper()
	s, err := Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Close stops the server and cuts its connections. It may be called again.
func (s *Server) Close() error { return s.close() }

// An exchange is one request and its response.
type exchange struct {
	w       http.ResponseWriter
	r       *http.Request
	request *Request // Its entry in the log. Status and Rows change under the server's lock.
	fault   Fault
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	x := &exchange{w: w, r: r, request: s.record(r, string(body))}
	if err != nil {
		err = invalidRequest("cannot read the body: %v", err)
	} else {
		err = s.handle(x)
	}
	if err != nil {
		s.refuse(x, err)
	}
}

func (s *Server) handle(x *exchange) error {
	if x.request.Endpoint != Token {
		if err := s.logins.check(x); err != nil {
			return err
		}
	}
	x.fault = s.nextFault(x.request)
	if err := x.fault.refusal(x.w); err != nil {
		return err
	}
	if x.fault.Kind == Drop {
		hangUp()
	}
	if x.fault.Kind == LoseReply {
		x.w = lostReply{http.Header{}}
		defer hangUp()
	}
	switch x.request.Endpoint {
	case Rows:
		return s.queryRows(x)
	case DocumentRead:
		return s.readDocument(x)
	case DocumentWrite:
		return s.writeDocument(x)
	case Token:
		return s.issueToken(x)
	case ping:
		s.sendStatus(x, http.StatusNoContent)
		return nil
	case wrongMethod:
		return refusal(http.StatusMethodNotAllowed, "REST-UNSUPPORTEDMETHOD", "%s does not take %s", x.r.URL.Path, x.r.Method)
	default:
		return refusal(http.StatusNotFound, "XDMP-NOTFOUND", "there is nothing at %s", x.r.URL.Path)
	}
}

func (s *Server) sendStatus(x *exchange, status int) {
	s.mu.Lock()
	x.request.Status = status
	s.mu.Unlock()
	x.w.WriteHeader(status)
}

// send gives a whole response.
func (s *Server) send(x *exchange, status int, contentType, body string) {
	x.w.Header().Set("Content-Type", contentType)
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	s.sendStatus(x, status)
	if _, err := io.WriteString(x.w, body); err != nil {
		hangUp()
	}
}

// hangUp ends the handler and closes its connection, whatever has been sent.
func hangUp() { panic(http.ErrAbortHandler) }

// databaseOf returns the database that a request names.
func (s *Server) databaseOf(x *exchange) (*database, error) {
	name := cmp.Or(x.request.Query.Get("database"), defaultDatabase)
	db, ok := s.databases[name]
	if !ok {
		return nil, refusal(http.StatusBadRequest, "XDMP-NOSUCHDB", "No such database %s", name)
	}
	return db, nil
}
