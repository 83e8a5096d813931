package marklogictest

import (
	"cmp"
	"net/http"
)

// A FaultKind is a way for a request to go wrong. The zero value is none.
type FaultKind int

// The faults of every endpoint.
const (
	// Unavailable answers 503 with "Retry-After: 1".
	Unavailable FaultKind = iota + 1
	// Refuse answers with the fault's Status, Code and Message.
	Refuse
	// Drop closes the connection and does nothing.
	Drop
	// LoseReply carries the request out and then closes the connection without a reply.
	LoseReply

	// The rest are for Rows. They strike after AfterRows rows, or after the last if there are
	// fewer. An empty result is not affected.

	// Stall pauses until Release is closed or the connection ends.
	Stall
	// CutMidRow sends half of the next row and closes the connection.
	CutMidRow
	// CutAtRow closes the connection.
	CutAtRow
	// EndEarly ends the HTTP response properly and leaves its JSON or XML unclosed.
	// In CSV that cannot be told from a shorter result.
	EndEarly
	// ErrorTrailer ends the body properly and sends Code and Message as trailers. If the client
	// did not ask for trailers it closes the connection.
	ErrorTrailer
)

// A Fault spoils one request that has passed login.
type Fault struct {
	Kind      FaultKind
	AfterRows int
	// Status is 500 by default.
	Status int
	// Code and Message have defaults.
	Code    string
	Message string
	Release <-chan struct{}
}

// Inject queues faults for the next requests to an endpoint, one each.
func (s *Server) Inject(endpoint Endpoint, faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[endpoint] = append(s.faults[endpoint], faults...)
}

// InjectFunc has choose pick the fault of each request for which none is queued; nil undoes that.
// choose runs under the server's lock, so it needs none of its own and must not call the server.
func (s *Server) InjectFunc(choose func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faultFor = choose
}

// PendingFaults counts the queued faults that no request has met yet.
func (s *Server) PendingFaults() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	pending := 0
	for _, queue := range s.faults {
		pending += len(queue)
	}
	return pending
}

func (s *Server) nextFault(r *Request) Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	if queue := s.faults[r.Endpoint]; len(queue) > 0 {
		s.faults[r.Endpoint] = queue[1:]
		return queue[0]
	}
	if s.faultFor != nil {
		return s.faultFor(*r)
	}
	return Fault{}
}

// refusal returns the error that answers the request, if the fault is of such a kind.
func (f Fault) refusal(w http.ResponseWriter) error {
	switch f.Kind {
	case Unavailable:
		w.Header().Set("Retry-After", "1")
		return refusal(http.StatusServiceUnavailable, "XDMP-FORESTNOT", "Forest not available")
	case Refuse:
		return f.failure()
	default:
		return nil
	}
}

func (f Fault) failure() error {
	return &failure{
		status:  cmp.Or(f.Status, http.StatusInternalServerError),
		code:    cmp.Or(f.Code, "XDMP-INTERNAL"),
		message: cmp.Or(f.Message, "injected fault"),
	}
}

// lostReply is a response that reaches nobody.
type lostReply struct{ header http.Header }

func (l lostReply) Header() http.Header       { return l.header }
func (lostReply) Write(p []byte) (int, error) { return len(p), nil }
func (lostReply) WriteHeader(int)             {}
func (lostReply) Flush()                      {}
