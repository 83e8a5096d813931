package debezium

import (
	"os"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func from(topic, split string, r engine.Record) engine.Record {
	r.Origin.Topic, r.Origin.Split = topic, split
	return r
}

func TestTombstones(t *testing.T) {
	removal, tombstone := message(typedKey, rowEvent("d", `{"id":1}`, "null")), message(typedKey, "")
	otherTable := message(typedKey, strings.Replace(rowEvent("c", "null", `{"id":1}`), "orders", "items", 1))
	const deleted = "delete {\"id\":1}\n"
	for _, c := range []struct {
		name     string
		messages []engine.Record
		want     string
	}{
		{"after its delete", []engine.Record{removal, tombstone}, deleted},
		{"a second one", []engine.Record{removal, tombstone, tombstone}, deleted + deleted},
		{"of another key", []engine.Record{removal, message(`{"id":2}`, "")}, deleted + `delete {"id":2}`},
		{"in another partition", []engine.Record{removal, from("orders", "orders/1", tombstone), tombstone}, deleted + deleted},
		{"in another topic", []engine.Record{removal, from("items", "items/0", tombstone)}, deleted},
		{"first in its topic", []engine.Record{message(`{"id":2}`, ""), removal}, "delete {\"id\":2}\n" + deleted},
		{"written as null", []engine.Record{removal, message(typedKey, `{"schema":null,"payload":null}`), message(`{"id":2}`, "null")}, deleted + `delete {"id":2}`},
		{"in a shared topic", []engine.Record{removal, otherTable, tombstone}, deleted + "insert {\"id\":1} {\"id\":1}\nrejected: several tables"},
		{"without a key", []engine.Record{message("", rowEvent("d", `{"id":1}`, "null")), message("", ""), message("", "")}, "delete - - {\"id\":1}"},
		{"of a document", []engine.Record{message(`{"id":"1"}`, documentEvent("d", "", "")), message(`{"id":"2"}`, "")}, "delete {\"_id\":1}\ndelete {\"_id\":2}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for cut := range len(c.messages) {
				first, _ := newReader(t, defaults())
				out := valuetest.Process(t, first, c.messages[:cut]...)
				rest := valuetest.Process(t, restored(t, snapshot(t, first)), c.messages[cut:]...)
				out.Records, out.Rejected = append(out.Records, rest.Records...), append(out.Rejected, rest.Rejected...)
				valuetest.WantOutput(t, out, c.want)
				if last := len(out.Records) - 1; last > 0 && len(out.Rejected) == 0 && out.Records[last].Table != out.Records[0].Table {
					t.Errorf("with a restart after %d messages the tombstone has the table %v", cut, out.Records[last].Table)
				}
			}
		})
	}
}

func snapshot(t *testing.T, r *Reader) []engine.Split {
	t.Helper()
	splits, err := r.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	return splits
}

func restored(t *testing.T, splits []engine.Split) *Reader {
	t.Helper()
	r, _ := newReader(t, defaults())
	if err := r.Restore(splits); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestStoredSplitOfVersion1(t *testing.T) {
	stored, err := os.ReadFile("testdata/split-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	r := restored(t, []engine.Split{{ID: "in/orders/0", Position: stored}})
	if splits := snapshot(t, r); len(splits) != 0 {
		t.Errorf("the reader claims %v, which another subtask may be reading", splits)
	}
	out := valuetest.Process(t, r, message(`{"id":1}`, ""), message(`{"id":2}`, ""))
	valuetest.WantOutput(t, out, `delete {"id":2}`)
	if got := only(t, out).Table.String(); got != "shop.public.orders" {
		t.Errorf("got the table %s", got)
	}
}

func TestUnreadableSplits(t *testing.T) {
	for stored, want := range map[string]string{`{"version":3}`: "has format 3", `{"ver`: "damaged"} {
		r, _ := newReader(t, defaults())
		if err := r.Restore([]engine.Split{{ID: "in/orders/0", Position: []byte(stored)}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", stored, err, want)
		}
	}
}
