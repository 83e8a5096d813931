package marklogictest

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"testing"
)

const (
	ordersDSL  = "op.fromView('demo', 'orders', '')"
	awkwardOne = `a,"b" <c> & é 😀`
)

var (
	orderColumns = []Column{{"id", "long"}, {"name", "string"}, {"price", "decimal"}, {"at", "dateTime"}}
	orderRows    = []Row{
		{"1", "Ada", "9.5", "2024-03-01T09:00:00Z"},
		{"2", awkwardOne, "0.25", "2024-03-01T09:00:00.5+01:00"},
		{"3", Null, "7", "2024-03-02T00:00:00"},
	}
)

// startOrders starts a server with orderRows in demo.orders.
func startOrders(t testing.TB, opts Options) (*Server, *View) {
	t.Helper()
	s := StartForTest(t, opts)
	v := s.CreateView("demo", "orders", orderColumns...)
	v.Insert(orderRows...)
	return s, v
}

// A testRequest is by default a query in the DSL for CSV.
type testRequest struct {
	method, target, body string
	header               map[string]string
	client               *http.Client
}

type reply struct {
	status          int
	header, trailer http.Header
	body            string
	err             error // Of the connection.
}

func (r testRequest) open(t testing.TB, s *Server) (*http.Response, error) {
	t.Helper()
	root := strings.TrimSuffix(s.URL, s.opts.BasePath)
	req, err := http.NewRequestWithContext(t.Context(), cmp.Or(r.method, http.MethodPost), root+cmp.Or(r.target, "/v1/rows"), strings.NewReader(r.body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", dslType)
	req.Header.Set("Accept", csvType)
	for name, value := range r.header {
		req.Header.Set(name, value)
	}
	return cmp.Or(r.client, http.DefaultClient).Do(req)
}

func (r testRequest) send(t testing.TB, s *Server) reply {
	t.Helper()
	resp, err := r.open(t, s)
	if err != nil {
		return reply{err: err}
	}
	body, err := io.ReadAll(resp.Body)
	if err := resp.Body.Close(); err != nil {
		t.Error(err)
	}
	return reply{resp.StatusCode, resp.Header, resp.Trailer, string(body), err}
}

func serialized(plan string) testRequest {
	return testRequest{body: plan, header: map[string]string{"Content-Type": jsonType}}
}

// outcome sums up a CSV reply as the first cell of each row, and an error as its body.
func (r reply) outcome() string {
	if r.err != nil {
		return r.err.Error()
	}
	if r.status != http.StatusOK {
		return r.body
	}
	var cells []string
	for _, line := range strings.Split(r.body, "\r\n")[1:] {
		cell, _, _ := strings.Cut(line, ",")
		cells = append(cells, cell)
	}
	return strings.Join(cells, " ")
}

// expect takes the wanted outcome or, after "!", a part of the wanted refusal.
func (r reply) expect(t testing.TB, name, want string) {
	t.Helper()
	part, refused := strings.CutPrefix(want, "!")
	if got := r.outcome(); refused && (r.status < 400 || !strings.Contains(got, part)) || !refused && got != want {
		t.Errorf("%s: got status %d and %q, want %q", name, r.status, got, want)
	}
}
