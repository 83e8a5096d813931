package gpfdist

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"
)

// Location is the address of one external table. It serves one batch after
// another, so that the table is created once. Its path is all that keeps
// outsiders from asking for a batch.
type Location struct {
	server  *Server
	path    string
	current atomic.Pointer[publication]
}

// pathPrefix lets Redact find a path in any text.
const pathPrefix = "/streamctl-"

var secretPath = regexp.MustCompile(pathPrefix + `[0-9a-f]{8,}`)

// Redact hides the paths of locations, which the database repeats in its errors and notices.
func Redact(text string) string { return secretPath.ReplaceAllLiteralString(text, "/[redacted]") }

// NewLocation returns a location with a new random path.
func (s *Server) NewLocation() *Location {
	var token [16]byte
	rand.Read(token[:])
	l := &Location{server: s, path: pathPrefix + hex.EncodeToString(token[:])}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locations = append(s.locations, l)
	return l
}

// URL returns the text for the table's LOCATION. It holds no quote, and belongs in no log.
func (l *Location) URL() string { return l.server.scheme + "://" + l.server.address + l.path }

// Close retires the path, and cuts off whoever is reading from it.
func (l *Location) Close() {
	l.server.mu.Lock()
	l.server.locations = slices.DeleteFunc(l.server.locations, func(other *Location) bool { return other == l })
	l.server.mu.Unlock()
	if p := l.current.Load(); p != nil {
		p.withdraw()
	}
}

// Batch is what one statement loads.
type Batch struct {
	// Name becomes the filename in the database's error log, whose linenum counts Rows from 1.
	Name string
	// Rows is in TEXT format, so each line feed ends a row.
	Rows []byte
	// Session is the gp_session_id of the connection that runs the statement. If empty, any session may read.
	Session string
}

// Serve offers b to one scan for as long as statement runs, and returns the
// statement's error with paths redacted. Afterwards, nothing refers to b.Rows.
func (l *Location) Serve(b Batch, statement func() error) (Sent, error) {
	switch {
	case len(b.Rows) > 0 && b.Rows[len(b.Rows)-1] != '\n':
		return Sent{}, errors.New("the last row of a gpfdist batch has no line feed")
	case len(b.Name) > maxNameLength:
		return Sent{}, fmt.Errorf("the name of a gpfdist batch is longer than %d bytes", maxNameLength)
	}
	p := newPublication(b, l.server.blockSize, l.server.writeTimeout)
	if !l.current.CompareAndSwap(nil, p) {
		return Sent{}, errors.New("the gpfdist location is serving another batch")
	}
	defer l.current.Store(nil)
	err := statement()
	sent, refused := p.withdraw()
	if err != nil {
		return sent, &statementError{err, refused}
	}
	return sent, nil
}

// statementError adds the server's side to the database's account of a failure.
type statementError struct {
	cause   error
	refused string
}

func (e *statementError) Unwrap() error { return e.cause }

func (e *statementError) Error() string {
	text := Redact(e.cause.Error())
	if e.refused != "" {
		text += " (the gpfdist server refused " + e.refused + ")"
	}
	return text
}

// Sent says what became of a batch.
type Sent struct {
	// Rows were written to a reader in full. Unsent is the rest.
	Rows, Unsent int64
	// Readers is the number of requests that were accepted.
	Readers int
}

// Check must pass before the load commits. It catches rows that a segment
// dropped or misread without an error, and blocks that a stranger took.
func (s Sent) Check(loaded, rejected int64) error {
	switch {
	case s.Unsent > 0:
		return fmt.Errorf("the database fetched only %d of %d rows from the gpfdist server; check that the advertised address leads to this process", s.Rows, s.Rows+s.Unsent)
	case s.Rows != loaded+rejected:
		return fmt.Errorf("the gpfdist server sent %d rows, but the database loaded %d and rejected %d; check for a proxy or another reader between them", s.Rows, loaded, rejected)
	default:
		return nil
	}
}
