package elasticsearch

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine"
	"streamctl/internal/testkit"
)

// stop is deliver for the last checkpoint of a run.
func (h *harness) stop() []byte {
	h.t.Helper()
	prepared, err := h.writer.Prepare(h.t.Context(), engine.Barrier{Final: true}, &h.rejects)
	testkit.Must(h.t, err)
	return prepared.State
}

// startWithLateRequest answers the first bulk request as a gateway does that has given up. arrive lets the server get it after all.
func startWithLateRequest(t *testing.T, keys string) (h *harness, arrive func()) {
	late := make(chan []standin.Action, 1)
	h = start(t, standin.Options{OnRequest: func(r standin.Request) standin.Fault {
		if r.Kind != standin.Bulk || r.Number > 1 {
			return standin.Fault{}
		}
		late <- r.Actions
		return standin.Fault{Status: http.StatusGatewayTimeout}
	}}, keys+"concurrency: 1")
	return h, func() {
		h.server.ForgetDeletes()
		h.server.Apply(<-late...)
	}
}

func TestALateRequestIsUndone(t *testing.T) {
	for _, unit := range []uint64{0, 1} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprintf("versions %d, restart %t", unit, restart), func(t *testing.T) {
				h, arrive := startWithLateRequest(t, "")
				h.deliver(put(1, unit, "late"), put(2, unit, "late"), put(3, unit, "late"), put(4, unit, "late"))
				h.deliver(change(engine.OpDelete, 1, 2*unit, ""), change(engine.OpDelete, 2, 2*unit, ""))
				if state := h.stop(); restart {
					var err error
					h, err = h.reopen("", state, false)
					testkit.Must(t, err)
				}
				h.deliver(put(2, 3*unit, "back"), change(engine.OpDelete, 3, 3*unit, ""))
				arrive()
				h.stop()
				h.wantDocuments(orders, map[string]string{"2": source("back"), "4": source("late")})
				if n := h.monitor.Counter("late_writes_undone"); n != 2 {
					t.Errorf("late_writes_undone = %d", n)
				}
			})
		}
	}
}

func TestALateRequestIsUndoneAfterATruncate(t *testing.T) {
	h, arrive := startWithLateRequest(t, apply)
	h.deliver(put(1, 0, "late"), put(2, 0, "late"))
	h.deliver(put(1, 0, "second"), truncateAt(0), put(2, 0, "after"))
	arrive()
	h.stop()
	h.wantDocuments(orders, map[string]string{"2": source("after")})
}

func TestWhatAFormerOwnerHadInHandIsUndone(t *testing.T) {
	first := start(t, standin.Options{}, "")
	h := open(t, first.server, "", first.deliver())
	h.deliver(put(1, 5, "a"), put(2, 5, "a"))
	h.deliver(change(engine.OpDelete, 1, 6, ""))
	h.server.ForgetDeletes()
	h.server.Apply(standin.Action{Verb: "index", Index: orders, ID: "1", Version: 5, VersionType: "external_gte", Source: source("a")})
	h.stop()
	h.wantDocuments(orders, map[string]string{"2": source("a")})
}

func TestRepeatsEnd(t *testing.T) {
	h, _ := startWithLateRequest(t, "")
	h.deliver(put(1, 1, "a"))
	state := h.deliver(change(engine.OpDelete, 1, 2, ""), change(engine.OpDelete, 2, 2, ""))
	catalog, err := newCatalog(new(config), state)
	testkit.Must(t, err)
	if inOtherSlots := newLateWrites(catalog.Late, 2, false); inOtherSlots.possible.Load() {
		t.Error("a slot repeats deletes whose documents may now be another's")
	}
	late, after := newLateWrites(catalog.Late, 1, false), time.Now().Add(2*lateLimit)
	if last := late.due(after); len(last[orders]) != 1 || len(late.due(after)) > 0 || late.possible.Load() || late.stored(1) != nil {
		t.Errorf("the last repeats are %v, and more follow", last)
	}
}

func TestNothingIsRepeatedWithoutADoubt(t *testing.T) {
	h := start(t, standin.Options{OnRequest: once(standin.Bulk, standin.Fault{Status: http.StatusTooManyRequests})}, "")
	h.deliver(put(1, 0, "a"))
	h.deliver(change(engine.OpDelete, 1, 0, ""))
	before := h.server.Requests(standin.Bulk)
	if state := h.stop(); h.server.Requests(standin.Bulk) != before || strings.Contains(string(state), `"late"`) {
		t.Errorf("%d more requests, state %s", h.server.Requests(standin.Bulk)-before, state)
	}
}
