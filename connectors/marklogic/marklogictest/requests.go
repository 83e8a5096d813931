package marklogictest

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const maxLoggedRequests = 10_000

// An Endpoint is a kind of request.
type Endpoint string

// The endpoints that take faults.
const (
	Rows          Endpoint = "rows"
	DocumentRead  Endpoint = "document read"
	DocumentWrite Endpoint = "document write"
	Token         Endpoint = "token"
)

const (
	ping        Endpoint = "ping"
	wrongMethod Endpoint = "wrong method"
	unknownPath Endpoint = "unknown path"
)

// endpoints maps a path below the base path, and then a method, to its endpoint.
var endpoints = map[string]map[string]Endpoint{
	"/v1/rows":      {http.MethodPost: Rows},
	"/v1/ping":      {http.MethodHead: ping, http.MethodGet: ping},
	"/v1/documents": {http.MethodHead: DocumentRead, http.MethodGet: DocumentRead, http.MethodPut: DocumentWrite},
}

// A Request is an entry of the log. Its maps must not be changed.
type Request struct {
	Endpoint Endpoint
	Method   string
	Path     string
	Query    url.Values
	Header   http.Header
	Body     string
	// Status is zero until the response begins.
	Status int
	// Rows counts the whole rows sent. It is set when the result ends, stalls or is cut.
	Rows int
}

// Requests returns the latest 10,000 requests in order of arrival, refused logins included.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := make([]Request, len(s.requests))
	for i, r := range s.requests {
		requests[i] = *r
	}
	return requests
}

func (s *Server) record(r *http.Request, body string) *Request {
	request := &Request{Endpoint: s.route(r), Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Header: r.Header.Clone(), Body: body}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.requests) == maxLoggedRequests {
		s.requests = s.requests[1:]
	}
	s.requests = append(s.requests, request)
	return request
}

func (s *Server) route(r *http.Request) Endpoint {
	if r.URL.Path == "/token" && r.Method == http.MethodPost && s.opts.Auth == Cloud {
		return Token
	}
	path, below := strings.CutPrefix(r.URL.Path, s.opts.BasePath)
	methods, known := endpoints[path]
	if !below || !known {
		return unknownPath
	}
	if endpoint, ok := methods[r.Method]; ok {
		return endpoint
	}
	return wrongMethod
}

// checkParameters refuses a query string with a parameter that is not in names. A name that ends
// in ":" is a prefix.
func (x *exchange) checkParameters(names ...string) error {
	if _, err := url.ParseQuery(x.r.URL.RawQuery); err != nil {
		return invalidParameter("malformed query string: %v", err)
	}
	for given := range x.request.Query {
		matches := func(name string) bool {
			return given == name || strings.HasSuffix(name, ":") && strings.HasPrefix(given, name)
		}
		if !slices.ContainsFunc(names, matches) {
			return refusal(http.StatusBadRequest, "REST-UNSUPPORTEDPARAM", "Endpoint does not support query parameter: %s", given)
		}
	}
	return nil
}

// choice returns a parameter that must be one of allowed. The first of those is the default.
func (x *exchange) choice(name string, allowed ...string) (string, error) {
	given, ok := x.request.Query[name]
	if !ok {
		return allowed[0], nil
	}
	if len(given) > 1 || !slices.Contains(allowed, given[0]) {
		return "", invalidParameter("%s is %q, and the stand-in takes one of %q", name, given, allowed)
	}
	return given[0], nil
}

// mediaType returns a header's value without its parameters.
func (x *exchange) mediaType(header string) string {
	mediaType, _, _ := strings.Cut(x.r.Header.Get(header), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}
