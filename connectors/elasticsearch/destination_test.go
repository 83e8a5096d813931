package elasticsearch

import (
	"net/http"
	"testing"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine"
	"streamctl/engine/value"
)

func TestDeletesCreateNoIndex(t *testing.T) {
	h := start(t, standin.Options{NoIndices: true}, "")
	tombstone := edited(change(engine.OpAppend, 2, 0, ""), func(r *engine.Record) { r.Value = value.Value{} })
	state := h.deliver(change(engine.OpDelete, 1, 7, ""), tombstone)
	if n := h.server.Requests(standin.Bulk); n > 0 || string(state) != `{"version":2,"indices":{}}` {
		t.Errorf("%d bulk requests, state %s", n, state)
	}
	h.deliver(put(1, 6, "older than its delete"), put(2, 6, "a"))
	h.wantDocuments(orders, map[string]string{"2": source("a")})
}

func TestHeldDeletesReachAnIndexThatAnotherWriterCreates(t *testing.T) {
	h := start(t, standin.Options{NoIndices: true}, "")
	h.deliver(change(engine.OpDelete, 1, 7, ""))
	open(t, h.server, "", nil).deliver(put(1, 6, "a"), put(2, 6, "a"))
	h.deliver()
	h.wantDocuments(orders, map[string]string{"2": source("a")})
}

func TestAHiddenAliasThatMovesStopsChanges(t *testing.T) {
	behind := "orders-1"
	first := start(t, standin.Options{
		OnRequest: on(standin.Definition, standin.Fault{Status: http.StatusForbidden}),
		OnAction:  func(standin.Action) standin.Item { return standin.Item{Index: behind, Status: http.StatusOK} },
	}, "")
	first.deliver(put(1, 1, "a"))
	state := first.deliver(put(2, 1, "a"))
	if first.logged("view_index_metadata") != 1 {
		t.Errorf("want one warning:\n%s", &first.log)
	}
	behind = "orders-2"
	h := open(t, first.server, "", state)
	h.deliver(edited(change(engine.OpAppend, 3, 0, "an event"), withoutKey))
	_, err := h.try(put(1, 2, "b"))
	wantError(t, err, `from index "orders-1" to "orders-2"`, "grant")
}
