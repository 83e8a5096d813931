package elasticsearch

import (
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.uber.org/goleak"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// observer keeps a task's log and counters.
type observer struct {
	monitor enginetest.Monitor
	log     testkit.Transcript
}

func observe(t testing.TB) (*observer, engine.Task) {
	o, task := new(observer), enginetest.Task(t)
	task.Monitor, task.Log = &o.monitor, slog.New(slog.NewTextHandler(&o.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return o, task
}

func (o *observer) logged(text string) int { return strings.Count(o.log.String(), text) }

// wantCounts checks every counter: those that want leaves out must be zero.
func (o *observer) wantCounts(t *testing.T, want map[string]int64) {
	t.Helper()
	for _, name := range []string{"version_conflicts", "non_finite_numbers", "ignored_truncates"} {
		if got := o.monitor.Counter(name); got != want[name] {
			t.Errorf("%s = %d, want %d", name, got, want[name])
		}
	}
}

// harness is an open writer on a stand-in.
type harness struct {
	*observer
	t       *testing.T
	server  *standin.Server
	writer  engine.Writer
	rejects engine.Rejects
}

func start(t *testing.T, options standin.Options, keys string) *harness {
	t.Helper()
	return open(t, standin.Start(t, options), keys, nil)
}

func open(t *testing.T, server *standin.Server, keys string, state []byte) *harness {
	t.Helper()
	if !strings.Contains(keys, "urls:") {
		keys += "\nurls: " + server.URL
	}
	o, task := observe(t)
	w, err := configtest.Node(t, Sink, keys).Open(t.Context(), task, engine.Restored{State: state})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := w.Close(); err != nil {
			t.Error(err)
		}
	})
	return &harness{observer: o, t: t, server: server, writer: w}
}

// try writes records and prepares a checkpoint.
func (h *harness) try(records ...engine.Record) (engine.Prepared, error) {
	if err := h.writer.Write(h.t.Context(), records, &h.rejects); err != nil {
		return engine.Prepared{}, err
	}
	return h.writer.Prepare(h.t.Context(), engine.Barrier{}, &h.rejects)
}

// deliver is try for records that must not stop the job. It returns the sink's state.
func (h *harness) deliver(records ...engine.Record) []byte {
	h.t.Helper()
	prepared, err := h.try(records...)
	if err != nil {
		h.t.Fatal(err)
	}
	return prepared.State
}

func (h *harness) wantDocuments(index string, want map[string]string) {
	h.t.Helper()
	got := map[string]string{}
	for id, d := range h.server.Documents(index) {
		got[id] = d.Source
	}
	if !maps.Equal(got, want) {
		h.t.Errorf("index %s has %d documents, want %d:\n got %.500s\nwant %.500s", index, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

// wantRejects checks the reasons of the rejects since the last call.
func (h *harness) wantRejects(reasons ...string) {
	h.t.Helper()
	got := h.rejects.Rejected
	h.rejects.Rejected = nil
	if len(got) != len(reasons) {
		for _, r := range got[:min(5, len(got))] {
			h.t.Log(r.Reason)
		}
		h.t.Fatalf("%d rejects, want %d", len(got), len(reasons))
	}
	for i, reason := range reasons {
		wantError(h.t, got[i].Reason, reason)
	}
}

var wantError = testkit.WantError

// parse reads Extended JSON.
func parse(t testing.TB, text string) value.Value {
	t.Helper()
	var wrapper bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(`{"v":`+text+`}`), false, &wrapper); err != nil {
		t.Fatal(err)
	}
	return value.FromPayload(value.KindObject, string(wrapper)).Get("v")
}

const orders = "shop.orders"

// change returns a change to a row of shop.orders, whose document is source(text).
func change(op engine.Op, id int, version uint64, text string) engine.Record {
	r := engine.Record{Op: op, Table: engine.Table{DB: "shop", Name: "orders"}, Version: version, Origin: engine.Origin{Source: "in"}}
	if op == engine.OpTruncate {
		return r
	}
	var b value.Builder
	b.BeginObject("")
	b.AddInt64("_id", int64(id))
	r.Key = b.Finish()
	if op != engine.OpDelete {
		b.BeginObject("")
		b.AddInt64("_id", int64(id))
		b.AddString("text", text)
		r.Value = b.Finish()
	}
	return r
}

func put(id int, version uint64, text string) engine.Record {
	return change(engine.OpUpdate, id, version, text)
}

func source(text string) string { return `{"text":"` + text + `"}` }

// rows returns inserts with the ids 0 to n-1, and their documents.
func rows(n int, version uint64, text string) (records []engine.Record, documents map[string]string) {
	documents = map[string]string{}
	for id := range n {
		records = append(records, change(engine.OpInsert, id, version, text))
		documents[fmt.Sprint(id)] = source(text)
	}
	return records, documents
}

func refuse(status int, errorType, reason string) standin.Item {
	return standin.Item{Status: status, Error: standin.Error{Type: errorType, Reason: reason}}
}

// refuseBad answers documents that hold "bad" with a mapping conflict.
func refuseBad(a standin.Action) standin.Item {
	if !strings.Contains(a.Source, "bad") {
		return standin.Item{}
	}
	item := refuse(400, "document_parsing_exception", "failed to parse field [text] of type [long]")
	item.Error.CausedBy = &standin.Error{Type: "illegal_argument_exception", Reason: a.Source}
	return item
}

// on returns an OnRequest that spoils the requests of one kind.
func on(kind standin.Kind, fault standin.Fault) func(standin.Request) standin.Fault {
	return func(r standin.Request) standin.Fault {
		if r.Kind != kind {
			return standin.Fault{}
		}
		return fault
	}
}

// once returns an OnRequest that spoils the first request of one kind.
func once(kind standin.Kind, fault standin.Fault) func(standin.Request) standin.Fault {
	return func(r standin.Request) standin.Fault {
		if r.Number > 1 {
			return standin.Fault{}
		}
		return on(kind, fault)(r)
	}
}
