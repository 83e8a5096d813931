package marklogic

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	fake "streamctl/connectors/marklogic/marklogictest"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/internal/testkit"
)

// patience bounds every wait. No test relies on it passing.
const patience = 60 * time.Second

const (
	ordersDSL  = `dsl: "op.fromView('shop', 'orders')"`
	ordersPlan = `plan: '{"$optic": {"ns": "op", "fn": "operators", "args": [{"ns": "op", "fn": "from-view", "args": ["shop", "orders"]}]}}'`
	password   = "username: reader, password: example"
)

var formats = []format{formatJSON, formatXML, formatCSV}

var must = testkit.Must

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil || err == io.EOF { //nolint:errorlint // Only EOF itself is a proper end.
		t.Fatalf("got %v, want an error with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// shop is a stand-in with the view shop.orders, whose columns are id and at.
type shop struct {
	*fake.Server
	t      testing.TB
	orders *fake.View
	lastID int
}

func newShop(t testing.TB, atType string, options fake.Options) *shop {
	server := fake.StartForTest(t, options)
	return &shop{Server: server, t: t, orders: server.CreateView("shop", "orders", fake.Column{Name: "id", Type: "long"}, fake.Column{Name: "at", Type: atType})}
}

// add inserts a row for each value of at, with ids that count from 1.
func (s *shop) add(values ...string) {
	var rows []fake.Row
	for _, v := range values {
		s.lastID++
		rows = append(rows, fake.Row{strconv.Itoa(s.lastID), v})
	}
	s.orders.Insert(rows...)
}

// source returns one that reads the view, keyed by id, with further keys in flow style.
func (s *shop) source(keys string, args ...any) engine.Source {
	keys = fmt.Sprintf(keys, args...)
	for name, usual := range map[string]string{"dsl|plan": ordersDSL, "auth|username": password, "poll_interval": "poll_interval: 1ms", "key_column": "key_column: id"} {
		if !slices.ContainsFunc(strings.Split(name, "|"), func(key string) bool { return strings.Contains(keys, key+":") }) {
			keys = usual + ", " + keys
		}
	}
	return configtest.Node(s.t, Source, fmt.Sprintf("{url: %q, %s}", s.URL, keys))
}

// answered returns the requests to an endpoint that got past the login.
func (s *shop) answered(endpoint fake.Endpoint) []fake.Request {
	return slices.DeleteFunc(s.Requests(), func(r fake.Request) bool { return r.Endpoint != endpoint || r.Status == 401 })
}

// numbers returns the texts of first to last.
func numbers(first, last int) (texts []string) {
	for n := first; n <= last; n++ {
		texts = append(texts, strconv.Itoa(n))
	}
	return texts
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

// run drives a reader as the engine would.
type run struct {
	t       testing.TB
	reader  engine.Reader
	close   func()
	log     *transcript
	records []engine.Record
}

func open(t testing.TB, source engine.Source, from []engine.Split, once bool) (*run, error) {
	r, task := &run{t: t, log: new(transcript)}, enginetest.Task(t)
	task.Once, task.Log = once, slog.New(slog.NewTextHandler(r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	var err error
	if r.reader, err = enginetest.OpenReader(t, source, task, from); err != nil {
		return r, err
	}
	r.close = sync.OnceFunc(func() { must(t, r.reader.Close()) })
	t.Cleanup(r.close)
	return r, nil
}

// follow starts a run that does not end by itself.
func follow(t testing.TB, source engine.Source, from []engine.Split) *run {
	t.Helper()
	r, err := open(t, source, from, false)
	must(t, err)
	return r
}

// attempt reads what exists, and returns the fault that stopped it, if any.
func attempt(t testing.TB, source engine.Source, from []engine.Split) (*run, error) {
	r, err := open(t, source, from, true)
	for err == nil {
		err = r.poll()
	}
	if err == io.EOF { //nolint:errorlint // Only EOF itself is a proper end.
		err = nil
	}
	return r, err
}

func once(t testing.TB, source engine.Source, from []engine.Split) *run {
	t.Helper()
	r, err := attempt(t, source, from)
	must(t, err)
	return r
}

func wantFailure(t testing.TB, source engine.Source, from []engine.Split, parts ...string) {
	t.Helper()
	_, err := attempt(t, source, from)
	wantError(t, err, parts...)
}

func (r *run) poll() error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	var out engine.Output
	err := r.reader.Poll(ctx, &out)
	if errors.Is(err, context.DeadlineExceeded) {
		r.t.Fatalf("no batch came; the log has:\n%.5000s", r.log)
	}
	r.records = append(r.records, out.Records...)
	return err
}

func (r *run) until(what string, holds func() bool) {
	r.t.Helper()
	eventually(r.t, what, func() bool {
		if holds() {
			return true
		}
		must(r.t, r.poll())
		return holds()
	})
}

func (r *run) await(records int) {
	r.t.Helper()
	r.until(fmt.Sprint(records, " records"), func() bool { return len(r.records) >= records })
}

// idle returns once a poll that began after the call has found nothing.
func (r *run) idle() {
	r.t.Helper()
	empty := func() int { return strings.Count(r.log.String(), "found no new rows") }
	goal := empty() + 4 // Two batches can be on their way.
	r.until("empty polls", func() bool { return empty() >= goal })
}

func (r *run) snapshot() []engine.Split {
	splits, err := r.reader.Snapshot()
	must(r.t, err)
	return splits
}

// checkpoint takes a snapshot and announces that it is stored.
func (r *run) checkpoint() {
	splits := r.snapshot()
	durable, ok := r.reader.(engine.DurableReader)
	if !ok {
		r.t.Fatal("the reader takes no notices")
	}
	durable.Durable(r.t.Context(), splits)
}

func keysOf(records []engine.Record) (keys []string) {
	for _, record := range records {
		keys = append(keys, record.Key.Payload())
	}
	return keys
}

// wantKeys ignores the order, since ties come in any.
func wantKeys(t testing.TB, records []engine.Record, want ...string) {
	t.Helper()
	if got := keysOf(records); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("got the keys %v, want %v", got, want)
	}
}

func (r *run) wantLog(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.log.String(), part) {
			r.t.Errorf("the log lacks %q:\n%.5000s", part, r.log)
		}
	}
}
