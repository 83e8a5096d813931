package elasticsearch

import (
	"bytes"
	"math"
	"os"
	"strings"
	"testing"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/config/configtest"
)

func edited(r engine.Record, edit func(*engine.Record)) engine.Record {
	edit(&r)
	return r
}

func withoutKey(r *engine.Record) { r.Key = value.Value{} }

func TestChangesApply(t *testing.T) {
	h := start(t, standin.Options{}, "")
	h.deliver(change(engine.OpRead, 1, 5, "a"), change(engine.OpInsert, 2, 5, "b"), change(engine.OpAppend, 3, 0, "c"), put(4, math.MaxInt64, "d"))
	tombstone := edited(change(engine.OpAppend, 3, 0, ""), func(r *engine.Record) { r.Value = value.Value{} })
	h.deliver(put(1, 5, "same version"), change(engine.OpDelete, 2, 6, ""), tombstone)
	h.wantRejects()
	h.wantDocuments(orders, map[string]string{"1": source("same version"), "4": source("d")})
	h.wantCounts(t, nil)
	if got := h.server.Documents(orders)["4"].Version; got != math.MaxInt64 {
		t.Errorf("version = %d", got)
	}
}

func TestRecordsWithoutAKeyKeepTheirIDsOnReplay(t *testing.T) {
	var records []engine.Record
	for i, key := range []value.Value{{}, {}, value.Null(), value.Null(), parse(t, "{}"), parse(t, "{}")} {
		records = append(records, edited(change(engine.OpAppend, 0, 0, "same"), func(r *engine.Record) { r.Key, r.Origin.Position = key, uint64(i) }))
	}
	h := start(t, standin.Options{}, "")
	h.deliver(records...)
	open(t, h.server, "", nil).deliver(records...)
	if got := h.server.Documents(orders); len(got) != len(records) {
		t.Errorf("%d records became %v", len(records), got)
	}
	h.wantCounts(t, map[string]int64{"dropped_id_fields": 6})
}

func TestRecordsThatCannotBeWrittenSpoilNoOthers(t *testing.T) {
	for want, edit := range map[string]func(*engine.Record){
		"add a key_by":             withoutKey,
		"a delete without a key":   func(r *engine.Record) { r.Op, r.Key, r.Value = engine.OpAppend, value.Value{}, value.Value{} },
		"not an object":            func(r *engine.Record) { r.Value = value.Null() },
		"513 bytes":                func(r *engine.Record) { r.Key = value.String(strings.Repeat("x", 513)) },
		"the key is empty":         func(r *engine.Record) { r.Key = value.Raw("") },
		"id: text is not UTF-8":    func(r *engine.Record) { r.Key = value.String("\xff") },
		"no text identifies":       func(r *engine.Record) { r.Key = parse(t, `{"$code":"f()"}`) },
		"above the server's limit": func(r *engine.Record) { r.Version = 1 << 63 },
		"no table or topic":        func(r *engine.Record) { r.Table = engine.Table{} },
		"may hold no space":        func(r *engine.Record) { r.Table.Name = "a*" },
		"must be UTF-8":            func(r *engine.Record) { r.Table.Name = "\xff" },
		"_index is a metadata":     func(r *engine.Record) { r.Value = parse(t, `{"_index":1}`) },
		`field "text": text is no`: func(r *engine.Record) { r.Value = put(2, 1, "\xff").Value },
	} {
		t.Run(want, func(t *testing.T) {
			h := start(t, standin.Options{}, "concurrency: 1")
			h.deliver(put(1, 1, "a"), edited(put(2, 1, "b"), edit), put(3, 1, "c"))
			h.wantRejects(want)
			h.wantDocuments(orders, map[string]string{"1": source("a"), "3": source("c")})
		})
	}
}

func TestIndexNames(t *testing.T) {
	fromTopic := edited(put(1, 0, "a"), func(r *engine.Record) { r.Table, r.Origin.Topic = engine.Table{}, "Clicks" })
	want := map[string]string{"1": source("a")}
	h := start(t, standin.Options{}, "")
	h.deliver(fromTopic)
	h.wantDocuments("clicks", want)

	h = start(t, standin.Options{}, "index: 'CDC-{{table}}'")
	h.deliver(put(1, 0, "a"), fromTopic)
	h.wantDocuments("cdc-orders", want)
	h.wantRejects("has no table")
}

func TestAwkwardValuesStopNoBatch(t *testing.T) {
	const id = `"_id":{"$binary":{"base64":"ABEiM0RVZneImaq7zN3u/w==","subType":"04"}}`
	awkward := edited(put(0, 1, ""), func(r *engine.Record) {
		r.Key = parse(t, `{`+id+`}`)
		r.Value = parse(t, `{`+id+`,"nan":{"$numberDouble":"NaN"},"inner":[{"_id":1,"inf":{"$numberDecimal":"-Infinity"}}],
			"whole":5.0,"price":{"$numberDecimal":"19.990"},"dates":[{"$date":{"$numberLong":"253402300799999"}},{"$date":{"$numberLong":"253402300800000"}},
			{"$date":{"$numberLong":"-377705116800000"}},{"$date":{"$numberLong":"-377705116800001"}}]}`)
	})
	h := start(t, standin.Options{OnRequest: once(standin.Bulk, standin.Fault{Status: 503})}, "concurrency: 1")
	h.deliver(awkward, put(1, 1, "a"))
	h.wantRejects()
	h.wantDocuments(orders, map[string]string{
		"1": source("a"),
		"00112233-4455-6677-8899-aabbccddeeff": `{"nan":null,"inner":[{"_id":1,"inf":null}],"whole":5.0,"price":"19.990",` +
			`"dates":["9999-12-31T23:59:59.999Z","253402300800000","-9999-01-01T00:00:00.000Z","-377705116800001"]}`,
	})
	h.wantCounts(t, map[string]int64{"non_finite_numbers": 2, "out_of_range_dates": 2})
	h.deliver(awkward)
	if h.logged("written as null") != 1 || h.logged("written as milliseconds") != 1 {
		t.Errorf("want one warning of each kind:\n%s", &h.log)
	}
}

func TestDataStream(t *testing.T) {
	h := start(t, standin.Options{OnAction: func(a standin.Action) standin.Item {
		if a.Verb != "create" {
			t.Errorf("a data stream got %+v", a)
		}
		if strings.Contains(a.Source, "diverted") {
			return standin.Item{Status: 201, FailureStore: "used"}
		}
		return standin.Item{}
	}}, "data_stream: true")
	sameKey := []engine.Record{change(engine.OpAppend, 1, 7, "a"), change(engine.OpInsert, 1, 8, "b")}
	h.deliver(sameKey...)
	h.deliver(sameKey...)
	h.deliver(put(1, 9, "c"), change(engine.OpDelete, 1, 9, ""), change(engine.OpAppend, 2, 9, "diverted"))
	h.wantRejects("no updates or deletes", "no updates or deletes", "failure store")
	if got := h.server.Documents(orders); len(got) != 2 {
		t.Errorf("documents = %v, want the two events once each", got)
	}
}

func TestCollisionsAreWarnedOfAcrossRestarts(t *testing.T) {
	textKey := edited(put(1, 0, "a"), func(r *engine.Record) { r.Key = value.String("1") })
	upperCase := edited(put(2, 0, "a"), func(r *engine.Record) { r.Table.Name = "ORDERS" })
	for _, c := range []struct {
		keys, warning string
		second        engine.Record
		want          int
	}{
		{"", "level=WARN", put(2, 0, "a"), 0},
		{"", "keys of several types", textKey, 1},
		{"id_format: typed", "keys of several types", textKey, 0},
		{"", "tables share an index", upperCase, 1},
	} {
		first := start(t, standin.Options{}, c.keys)
		h := open(t, first.server, c.keys, first.deliver(put(1, 0, "a")))
		h.deliver(c.second, c.second)
		if got := h.logged(c.warning); got != c.want {
			t.Errorf("%q: %d times %q, want %d:\n%s", c.keys, got, c.warning, c.want, &h.log)
		}
	}
}

func TestStateFormat(t *testing.T) {
	sample, err := os.ReadFile("testdata/state-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	h := start(t, standin.Options{}, "index: all")
	written := h.deliver(
		edited(put(1, 0, "a"), func(r *engine.Record) { r.Table.Schema = "public" }),
		edited(put(2, 0, "a"), func(r *engine.Record) { r.Table, r.Origin.Topic = engine.Table{}, "clicks" }),
		put(3, 0, "a"))
	restored := open(t, h.server, "index: all", sample).deliver()
	if want := bytes.TrimSpace(sample); !bytes.Equal(written, want) || !bytes.Equal(restored, want) {
		t.Errorf("written  %s\nrestored %s\nwant     %s", written, restored, want)
	}
	for state, want := range map[string]string{`{"version":2,"indices":[]}`: "newer streamctl", `{}`: "another id", "\x01": "another id"} {
		_, task := observe(t)
		_, err := configtest.Node(t, Sink, "urls: "+h.server.URL).Open(t.Context(), task, engine.Restored{State: []byte(state)})
		wantError(t, err, want)
	}
}
