package elasticsearch

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/internal/testkit"
)

// reopen starts the sink anew after a clean stop.
func (h *harness) reopen(keys string, state []byte, accept bool) (*harness, error) {
	o, task := observe(h.t)
	from := engine.Restored{State: state, Drained: true, AcceptGap: accept}
	w, err := configtest.Node(h.t, Sink, keys+"\nurls: "+h.server.URL).Open(h.t.Context(), task, from)
	if err != nil {
		return nil, err
	}
	h.t.Cleanup(func() { testkit.Must(h.t, w.Close()) })
	return &harness{observer: o, t: h.t, server: h.server, writer: w}, nil
}

func wantLost(t *testing.T, err error, text string) {
	t.Helper()
	if fault, is := errors.AsType[*engine.TargetError](err); !is || fault.Fault != engine.TargetLost || engine.IsPassing(err) {
		t.Fatalf("error = %v, want a lost target", err)
	}
	wantError(t, err, text)
}

// writeOnly lets the sink see nothing but the answers to its bulk requests.
func writeOnly(r standin.Request) standin.Fault {
	if r.Kind == standin.Bulk {
		return standin.Fault{}
	}
	return standin.Fault{Status: http.StatusForbidden}
}

func TestWhatHappensToAnIndex(t *testing.T) {
	const first, second = "orders-000001", "orders-000002"
	swap := func(s *standin.Server, edit ...standin.Action) {
		s.Reindex(first, "v2")
		s.Apply(edit...)
		s.Alias(orders, "v2")
	}
	without := func(id string) standin.Action { return standin.Action{Verb: "delete", Index: "v2", ID: id} }
	stale := standin.Action{Verb: "index", Index: "v2", ID: "9", Source: source("old")}
	for name, c := range map[string]struct {
		alias, writeOnly bool
		happens          func(*standin.Server)
		// lost is empty if the sink is to go on.
		lost string
	}{
		"nothing":               {happens: func(*standin.Server) {}},
		"deleted":               {happens: func(s *standin.Server) { s.Delete(orders) }, lost: "was deleted"},
		"made anew":             {happens: func(s *standin.Server) { s.Create(orders) }, lost: "made anew"},
		"restored":              {happens: func(s *standin.Server) { s.Restore(orders, map[string]standin.Document{}) }, lost: "restored from a snapshot"},
		"nothing, unseen":       {writeOnly: true, happens: func(*standin.Server) {}},
		"deleted, unseen":       {writeOnly: true, happens: func(s *standin.Server) { s.Delete(orders) }, lost: "was deleted"},
		"made anew, unseen":     {writeOnly: true, happens: func(s *standin.Server) { s.Create(orders) }, lost: "made anew"},
		"deleted behind alias":  {alias: true, happens: func(s *standin.Server) { s.Delete(first) }, lost: first},
		"rolled over":           {alias: true, happens: func(s *standin.Server) { s.Create(second); s.Alias(orders, first, second) }},
		"rolled over, expired":  {alias: true, happens: func(s *standin.Server) { s.Create(second); s.Alias(orders, second); s.Delete(first) }},
		"moved to an empty one": {alias: true, happens: func(s *standin.Server) { s.Create("v2"); s.Alias(orders, "v2") }, lost: "has only"},
		"reindexed":             {alias: true, happens: func(s *standin.Server) { swap(s) }},
		"reindexed, deleted":    {alias: true, happens: func(s *standin.Server) { swap(s); s.Delete(first) }},
		"reindexed in part":     {alias: true, happens: func(s *standin.Server) { swap(s, without("2")); s.Delete(first) }, lost: "has only"},
		"reindexed too early":   {alias: true, happens: func(s *standin.Server) { swap(s, stale) }, lost: `last change to document "9"`},
		"reindexed to an alias": {happens: func(s *standin.Server) { s.Reindex(orders, "v2"); s.Delete(orders); s.Alias(orders, "v2") }},
	} {
		for _, running := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, running %t", name, running), func(t *testing.T) {
				options := standin.Options{NoIndices: true}
				if c.writeOnly {
					options.OnRequest = writeOnly
				}
				h := start(t, options, "")
				if c.alias {
					h.server.Create(first)
					h.server.Alias(orders, first)
				}
				records, _ := rows(10, 5, "a")
				h.deliver(records...)
				state := h.deliver(put(9, 6, "b"))
				c.happens(h.server)
				var err error
				if running {
					_, err = h.try(put(20, 7, "c"), change(engine.OpDelete, 0, 7, ""), change(engine.OpDelete, 1, 7, ""))
				} else {
					_, err = h.reopen("", state, false)
				}
				if c.lost == "" {
					testkit.Must(t, err)
					return
				}
				wantLost(t, err, c.lost)
				_, err = h.reopen("", state, false)
				wantLost(t, err, "index")

				h, err = h.reopen("", state, true)
				testkit.Must(t, err)
				_, err = h.reopen("", h.deliver(put(21, 8, "d")), false)
				testkit.Must(t, err)
			})
		}
	}
}

func TestAnIndexOfTheFirstFormatMustStillExist(t *testing.T) {
	state := []byte(`{"version":1,"indices":{"shop.orders":{}}}`)
	h := start(t, standin.Options{NoIndices: true}, "")
	_, err := h.reopen("", state, false)
	wantLost(t, err, "was deleted")
	if h.server.Requests(standin.Bulk) > 0 {
		t.Error("the check has written")
	}

	h.server.Create(orders)
	h, err = h.reopen("", state, false)
	testkit.Must(t, err)
	state = h.deliver()
	h.server.Create(orders)
	_, err = h.reopen("", state, false)
	wantLost(t, err, "made anew")
}

func TestIndicesThatMayGo(t *testing.T) {
	for name, c := range map[string]struct {
		keys, index string
		records     []engine.Record
		stops       bool
	}{
		"named by its day":     {index: "shop.log_2026.01.31", records: []engine.Record{fromTable("log_2026.01.31", put(1, 1, "a"))}},
		"named by its month":   {index: "shop.log_202601", records: []engine.Record{fromTable("log_202601", put(1, 1, "a"))}},
		"with a number":        {index: "shop.t2026ab", records: []engine.Record{fromTable("t2026ab", put(1, 1, "a"))}, stops: true},
		"numbered like a year": {index: "shop.tenant_2001", records: []engine.Record{fromTable("tenant_2001", put(1, 1, "a"))}, stops: true},
		"numbered like a time": {index: "shop.user_1234567890", records: []engine.Record{fromTable("user_1234567890", put(1, 1, "a"))}, stops: true},
		"merged by name":       {keys: "index: '{{table}}'\nmerge_tables: true", index: "orders", records: []engine.Record{put(1, 1, "a"), truncateAt(2)}, stops: true},
		"dated in the file":    {keys: "index: '{{table}}-2026.01'", index: "orders-2026.01", records: []engine.Record{put(1, 1, "a")}, stops: true},
		"table dropped":        {index: orders, records: []engine.Record{put(1, 1, "a"), truncateAt(2)}},
		"one table of many":    {keys: "index: all", index: "all", records: []engine.Record{put(1, 1, "a"), truncateAt(2)}, stops: true},
		"all rejected":         {index: orders, records: []engine.Record{put(1, 1, "bad")}},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, standin.Options{NoIndices: true, OnAction: refuseBad}, c.keys)
			state := h.deliver(c.records...)
			h.server.Delete(c.index)
			h, err := h.reopen(c.keys, state, false)
			if c.stops {
				wantLost(t, err, c.index)
				return
			}
			if testkit.Must(t, err); strings.Contains(string(h.deliver()), c.index) {
				t.Error("the state still has the index")
			}
		})
	}
}

func TestAnIndexOfDeadLettersMayGo(t *testing.T) {
	h := start(t, standin.Options{NoIndices: true}, "")
	state := h.deliver(put(1, 1, "a"))
	h.server.Delete(orders)
	_, err := h.reopen("", state, false)
	wantLost(t, err, "was deleted")

	_, task := observe(t)
	task.GetsLetters = true
	w, err := configtest.Node(t, Sink, "urls: "+h.server.URL).Open(t.Context(), task, engine.Restored{State: state, Drained: true})
	testkit.Must(t, err)
	testkit.Must(t, w.Close())
}

func TestADatedIndexMayNotBeRestored(t *testing.T) {
	h := start(t, standin.Options{NoIndices: true}, "")
	state := h.deliver(fromTable("log_202601", put(1, 1, "a")))
	h.server.Restore("shop.log_202601", map[string]standin.Document{})
	_, err := h.reopen("", state, false)
	wantLost(t, err, "restored from a snapshot")
}

func TestAnIndexLostBeforeItsFirstCheckpointIsFilledAgain(t *testing.T) {
	h := start(t, standin.Options{NoIndices: true}, "")
	w, _ := h.writer.(*writer)
	testkit.Must(t, w.Write(t.Context(), []engine.Record{put(1, 1, "a")}, &h.rejects))
	testkit.Must(t, w.drain(t.Context()))
	h.server.Delete(orders)
	if _, err := h.try(put(2, 1, "a")); !engine.IsPassing(err) {
		t.Errorf("error = %v, want one that restarts the job", err)
	}
}

func TestAnIdleJobNoticesALossBeforeItWrites(t *testing.T) {
	h := start(t, standin.Options{NoIndices: true}, "")
	h.deliver(put(1, 1, "a"))
	h.server.Delete(orders)
	w, _ := h.writer.(*writer)
	w.looks = pace{}
	_, err := h.try(put(2, 1, "a"))
	wantLost(t, err, "was deleted")
	h.wantDocuments(orders, map[string]string{})
}

func TestAServerThatIsDownHoldsUpNoIdleCheckpoint(t *testing.T) {
	h := start(t, standin.Options{OnRequest: on(standin.Sighting, standin.Fault{Status: http.StatusServiceUnavailable})}, "")
	h.deliver(put(1, 1, "a"))
	h.wantDocuments(orders, map[string]string{"1": source("a")})
}

func TestAnIndexThatCannotBeWatchedIsNamedOnce(t *testing.T) {
	h := start(t, standin.Options{OnRequest: writeOnly, OnAction: func(a standin.Action) standin.Item {
		if a.Verb == "delete" {
			return refuse(http.StatusForbidden, "security_exception", "unauthorized")
		}
		return standin.Item{}
	}}, "data_stream: true")
	h.deliver(change(engine.OpAppend, 1, 0, "a"))
	h.deliver(change(engine.OpAppend, 2, 0, "b"))
	if h.logged("will not notice") != 1 {
		t.Errorf("want one warning:\n%s", &h.log)
	}
}

func TestARebuildsSwitchIsExpectedOnlyOnceHeralded(t *testing.T) {
	h := start(t, standin.Options{NoIndices: true}, "")
	state := h.deliver(put(1, 1, "a"))
	c, _ := configtest.Node(t, Sink, "urls: "+h.server.URL).(*config)
	s, err := c.Shadow("g", state)
	testkit.Must(t, err)
	heralded, err := s.Herald(state)
	testkit.Must(t, err)
	h.server.Create(orders + "-g")
	h.server.Delete(orders)
	h.server.Alias(orders, orders+"-g")
	_, err = h.reopen("", state, false)
	wantLost(t, err, "index")
	_, err = h.reopen("", heralded, false)
	testkit.Must(t, err)

	w, err := s.Bypass().Open(t.Context(), engine.Task{}, engine.Restored{State: heralded})
	testkit.Must(t, err)
	bypassed, err := w.Prepare(t.Context(), engine.Barrier{}, nil)
	testkit.Must(t, err)
	_, err = h.reopen("", bypassed.State, false)
	wantLost(t, err, "during a rebuild")
}

func TestAThousandIndicesTakeFewRequests(t *testing.T) {
	h := start(t, standin.Options{}, "")
	var records []engine.Record
	for n := range 1000 {
		records = append(records, fromTable(fmt.Sprintf("collection_no%d", n), put(1, 1, "a")))
	}
	state := h.deliver(records...)
	h.server.Delete("shop.collection_no500")
	h.server.Create("shop.collection_no999")
	before := h.server.Requests(standin.Sighting)
	_, err := h.reopen("", state, false)
	if wantLost(t, err, `collection_no500" was deleted; 2 of the sink's indices`); h.server.Requests(standin.Sighting)-before > 10 {
		t.Errorf("%d requests", h.server.Requests(standin.Sighting)-before)
	}
}
