package marklogictest

import (
	"math/rand/v2"
	"net/http"
	"strings"
)

const flushBytes = 32 << 10

// A stream sends a result row by row, and lets the request's fault strike.
type stream struct {
	server   *Server
	x        *exchange
	random   *rand.Rand
	layout   layout
	trailers bool // Whether the client asked for them.
	pending  []byte
	rows     int
}

// sendResult returns an error only if nothing has been sent. A later one goes into the trailers,
// or cuts the connection.
func (s *Server) sendResult(x *exchange, result relation, st style, random *rand.Rand) error {
	var out *stream
	for row, err := range result.rows {
		switch {
		case err != nil && out == nil:
			return err
		case err != nil:
			out.end(err)
			return nil
		case out == nil:
			out = s.startStream(x, st.contentType(), st.layout(result.columns, row), random)
		}
		if out.rows == x.fault.AfterRows && !out.strike(row) {
			return nil
		}
		out.appendRow(row)
		out.rows++
		if len(out.pending) >= flushBytes {
			out.flush()
		}
	}
	if out == nil {
		x.w.Header().Set("Content-Length", "0")
		s.sendStatus(x, http.StatusOK)
	} else if out.rows > x.fault.AfterRows || out.strike(nil) {
		out.end(nil)
	}
	return nil
}

func (s *Server) startStream(x *exchange, contentType string, l layout, random *rand.Rand) *stream {
	trailers := strings.Contains(x.r.Header.Get("TE"), "trailers") && x.r.Header.Get("ML-Check-ML11-Headers") == "true"
	x.w.Header().Set("Content-Type", contentType)
	if trailers {
		x.w.Header().Set("Trailer", "ml-error-code, ml-error-message")
	}
	s.sendStatus(x, http.StatusOK)
	return &stream{server: s, x: x, random: random, layout: l, trailers: trailers, pending: []byte(l.head)}
}

// appendRow returns the length of the row itself.
func (s *stream) appendRow(row []value) int {
	if s.rows > 0 {
		s.pending = append(s.pending, s.layout.between...)
	}
	start := len(s.pending)
	s.pending = s.layout.appendRow(s.pending, row)
	return len(s.pending) - start
}

// strike applies the fault before the row next, which is nil at the end of the result.
func (s *stream) strike(next []value) (goOn bool) {
	switch fault := s.x.fault; fault.Kind {
	case Stall:
		s.flush()
		select {
		case <-fault.Release:
		case <-s.x.r.Context().Done():
			hangUp()
		}
	case CutMidRow, CutAtRow:
		if fault.Kind == CutMidRow && next != nil {
			length := s.appendRow(next)
			s.pending = s.pending[:len(s.pending)-(length+1)/2]
		}
		s.flush()
		hangUp()
	case EndEarly:
		s.flush()
		return false
	case ErrorTrailer:
		s.end(fault.failure())
		return false
	}
	return true
}

// end closes the result. err is why it is incomplete, or nil.
func (s *stream) end(err error) {
	if err != nil && !s.trailers {
		s.flush()
		hangUp()
	}
	s.pending = append(s.pending, s.layout.foot...)
	s.flush()
	if !s.trailers {
		return
	}
	outcome := &failure{code: "N/A", message: "N/A"}
	if err != nil {
		outcome = asFailure(err)
	}
	s.x.w.Header().Set("ml-error-code", outcome.code)
	s.x.w.Header().Set("ml-error-message", outcome.message)
}

func (s *stream) flush() {
	s.server.mu.Lock()
	s.x.request.Rows = s.rows
	s.server.mu.Unlock()
	controller := http.NewResponseController(s.x.w)
	for rest := s.pending; len(rest) > 0; {
		size := len(rest)
		if limit := s.server.opts.MaxChunk; limit > 0 {
			size = min(size, 1+s.random.IntN(limit))
		}
		if _, err := s.x.w.Write(rest[:size]); err != nil || controller.Flush() != nil {
			hangUp()
		}
		rest = rest[size:]
	}
	s.pending = s.pending[:0]
}
