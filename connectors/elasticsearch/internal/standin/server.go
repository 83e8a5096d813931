// Package standin is a search server for tests. It speaks the part of
// Elasticsearch's REST API that the sink uses, and fails on request.
package standin

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// Kind names an API.
type Kind string

// The APIs.
const (
	Bulk       Kind = "bulk"
	Settings   Kind = "settings"
	Definition Kind = "definition"
	// Sighting is a request for the UUIDs and aliases of many indices.
	Sighting    Kind = "sighting"
	Count       Kind = "count"
	Get         Kind = "get"
	Refresh     Kind = "refresh"
	Search      Kind = "search"
	Scroll      Kind = "scroll"
	ClearScroll Kind = "clear scroll"
)

// Request describes a request to Options.OnRequest.
type Request struct {
	Kind Kind
	// Number counts the requests of this kind, from 1.
	Number        int
	Bytes         int
	Authorization string
	// Actions are those of a bulk request.
	Actions []Action
}

// Fault says how a request goes wrong. With the zero Fault it does not.
type Fault struct {
	// Hold delays the request until it is closed. If the client leaves first, nothing is applied.
	Hold <-chan struct{}
	// Status, if set, is the answer, with Body. Nothing is applied.
	Status int
	Body   string
	// LoseReply applies the request and then drops the connection.
	LoseReply bool
	// ShortReply applies all of a bulk request but its first action, which the reply leaves out too.
	ShortReply bool
}

// Options set a server up. The functions are never called concurrently.
type Options struct {
	OnRequest func(Request) Fault
	// OnAction may answer an action in place of the store, by returning an Item with a status.
	OnAction func(Action) Item
	// NoIndices lets an index be missing until its first write. Otherwise it passes for an empty one.
	NoIndices bool
	// Durability is every index's index.translog.durability.
	Durability string
}

// Server is a running stand-in.
type Server struct {
	URL string

	t        testing.TB
	options  Options
	mu       sync.Mutex
	requests map[Kind]int
	indices  map[string]*index
	// aliases have their indices, of which the last takes the writes.
	aliases map[string][]string
	scrolls map[string]*scroll
}

// Start returns a server that stops with the test. A request that a real
// server would refuse as malformed fails the test.
func Start(t testing.TB, options Options) *Server {
	s := &Server{t: t, options: options, requests: map[Kind]int{}, indices: map[string]*index{}, aliases: map[string][]string{}, scrolls: map[string]*scroll{}}
	mux := http.NewServeMux()
	mux.Handle("POST /_bulk", s.handler(Bulk, s.bulk))
	mux.Handle("GET /{index}/_settings/{name}", s.handler(Settings, s.settings))
	mux.HandleFunc("GET /{index}", func(w http.ResponseWriter, r *http.Request) {
		kind := Definition
		if r.URL.Query().Has("filter_path") {
			kind = Sighting
		}
		s.handler(kind, s.definition)(w, r)
	})
	mux.Handle("POST /{index}/_count", s.handler(Count, s.count))
	mux.Handle("POST /_mget", s.handler(Get, s.get))
	mux.Handle("POST /{index}/_refresh", s.handler(Refresh, s.refresh))
	mux.Handle("POST /{index}/_search", s.handler(Search, s.search))
	mux.Handle("POST /_search/scroll", s.handler(Scroll, s.scroll))
	mux.Handle("DELETE /_search/scroll", s.handler(ClearScroll, s.clearScroll))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Requests returns how many requests of a kind have arrived.
func (s *Server) Requests(kind Kind) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[kind]
}

// call is a request whose body has been read.
type call struct {
	*http.Request
	body    []byte
	actions []Action
}

// object is a JSON object in a reply.
type object map[string]any

func failure(status int, errorType, reason string) (int, object) {
	return status, object{"status": status, "error": Error{Type: errorType, Reason: reason}}
}

func (s *Server) handler(kind Kind, serve func(call) (status int, reply object)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := call{Request: r}
		var err error
		if c.body, err = io.ReadAll(r.Body); err != nil {
			return // The client has left.
		}
		if kind == Bulk {
			if c.actions, err = parseBulk(c.body); err != nil {
				s.t.Errorf("malformed bulk request: %v", err)
				w.WriteHeader(http.StatusBadRequest)
				return
			}
		}
		fault := s.faultFor(kind, c)
		if fault.Hold != nil {
			select {
			case <-fault.Hold:
			case <-r.Context().Done():
			}
		}
		if fault.Status != 0 {
			respond(w, fault.Status, []byte(fault.Body))
			return
		}
		if fault.ShortReply {
			c.actions = c.actions[1:]
		}
		status, reply := s.serveUnlessLeft(c, serve)
		body, err := json.Marshal(reply)
		if err != nil {
			s.t.Error(err)
		}
		if fault.LoseReply || status == 0 {
			panic(http.ErrAbortHandler)
		}
		respond(w, status, body)
	}
}

func (s *Server) faultFor(kind Kind, c call) Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[kind]++
	if s.options.OnRequest == nil {
		return Fault{}
	}
	return s.options.OnRequest(Request{kind, s.requests[kind], len(c.body), c.Header.Get("Authorization"), c.actions})
}

func (s *Server) serveUnlessLeft(c call, serve func(call) (int, object)) (int, object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Context().Err() != nil {
		return 0, nil
	}
	return serve(c)
}

func respond(w http.ResponseWriter, status int, body []byte) {
	w.WriteHeader(status)
	if _, err := w.Write(body); err != nil {
		panic(http.ErrAbortHandler)
	}
}

func (s *Server) settings(c call) (int, object) {
	name := c.PathValue("index")
	if s.indices[name] == nil || s.options.Durability == "" {
		return http.StatusOK, object{}
	}
	return http.StatusOK, object{name: object{"settings": object{"index.translog.durability": s.options.Durability}}}
}
