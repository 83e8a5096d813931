package elasticsearch

import (
	"fmt"
	"testing"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine"
)

const apply = "on_truncate: apply\nmax_records: 10\n"

func truncateAt(version uint64) engine.Record { return change(engine.OpTruncate, 0, version, "") }

func TestTruncateKeepsDocumentsUnlessApplied(t *testing.T) {
	records, want := rows(3, 1, "a")
	h := start(t, standin.Options{}, "")
	h.deliver(append(records, truncateAt(2))...)
	h.wantRejects("set on_truncate")
	h.wantDocuments(orders, want)

	h = open(t, h.server, "on_truncate: ignore", nil)
	h.deliver(truncateAt(2))
	h.wantRejects()
	h.wantDocuments(orders, want)
	h.wantCounts(t, map[string]int64{"ignored_truncates": 1})
}

func TestTruncateAndItsReplay(t *testing.T) {
	for _, version := range []uint64{6, 0} {
		t.Run(fmt.Sprint("version ", version), func(t *testing.T) {
			records, _ := rows(35, 5, "before")
			h := start(t, standin.Options{}, apply)
			h.deliver(truncateAt(1)) // The index does not exist yet.
			for range 2 {
				h.deliver(append(records, truncateAt(version), put(1, 6, "after"), put(99, 7, "after"))...)
				h.wantRejects()
				h.wantDocuments(orders, map[string]string{"1": source("after"), "99": source("after")})
			}
			if n := h.server.OpenScrolls(); n > 0 {
				t.Errorf("%d scrolls are left open", n)
			}
		})
	}
}

func TestTruncateSparesNewerDocuments(t *testing.T) {
	h := start(t, standin.Options{}, apply)
	h.deliver(put(1, 5, "older"), put(2, 6, "as old"), put(3, 7, "newer"), truncateAt(6))
	h.wantDocuments(orders, map[string]string{"3": source("newer")})
	h.wantCounts(t, nil)
}

func TestTruncateOutlastsPassingFaults(t *testing.T) {
	for name, onRequest := range map[string]func(standin.Request) standin.Fault{
		"partial refresh": once(standin.Refresh, standin.Fault{Status: 200, Body: `{"_shards":{"failed":1}}`}),
		"busy":            once(standin.Search, standin.Fault{Status: 429}),
		"timed out":       once(standin.Search, standin.Fault{Status: 200, Body: `{"timed_out":true}`}),
		"lost page":       once(standin.Scroll, standin.Fault{LoseReply: true}),
		"expired scroll":  once(standin.Scroll, standin.Fault{Status: 404, Body: `{"error":{"type":"search_phase_execution_exception"}}`}),
	} {
		t.Run(name, func(t *testing.T) {
			records, _ := rows(35, 5, "a")
			h := start(t, standin.Options{OnRequest: onRequest}, apply)
			h.deliver(append(records, truncateAt(6))...)
			h.wantDocuments(orders, nil)
		})
	}
}

func TestTruncateWithoutThePrivilegeStops(t *testing.T) {
	h := start(t, standin.Options{OnRequest: on(standin.Search, standin.Fault{Status: 403})}, apply)
	_, err := h.try(put(1, 1, "a"), truncateAt(2))
	wantError(t, err, "on_truncate: apply", "grant")
}
