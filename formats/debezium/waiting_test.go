package debezium

import (
	"os"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func keyOfTable(name, id string) string {
	return `{"schema":{"type":"struct","name":"` + name + `.Key","fields":[` + idField + `]},"payload":{"id":` + id + `}}`
}

func TestATombstoneInASharedTopicFindsItsTableByItsKey(t *testing.T) {
	routed := func(name, id string) string {
		return `{"id":` + id + `,"__dbz__physicalTableIdentifier":"` + name + `"}`
	}
	insert := func(table string) string {
		return strings.Replace(rowEvent("c", "null", `{"id":1}`), "orders", table, 1)
	}
	for _, key := range []func(name, id string) string{keyOfTable, routed} {
		out := read(t,
			message(key("orders", "1"), insert("orders")),
			message(key("items", "2"), ""),
			message(key("items", "1"), insert("items")),
			message(key("orders", "3"), ""))
		var got []string
		for _, r := range out.Records {
			got = append(got, r.Op.String()+" "+r.Table.Name+" "+valuetest.Text(r.Key.Get("id")))
		}
		if want := "insert orders 1, delete items 2, insert items 1, delete orders 3"; strings.Join(got, ", ") != want || len(out.Rejected) > 0 {
			t.Errorf("got %q and the rejects %v", got, out.Rejected)
		}
	}
}

func TestATombstoneLearnsItsTableFromAnotherPartition(t *testing.T) {
	out := read(t, from("orders", "orders/1", message(`{"id":2}`, "")), message(`{"id":1}`, rowEvent("c", "null", `{"id":1}`)))
	valuetest.WantOutput(t, out, "delete {\"id\":2}\ninsert {\"id\":1} {\"id\":1}")
	if split := out.Records[0].Origin.Split; split != "orders/1" {
		t.Errorf("the delete is from %s", split)
	}
}

func TestAnUpdateWithoutItsDocument(t *testing.T) {
	bare := message(`{"id":"1"}`, strings.Replace(documentEvent("u", "", ""), `"op"`, `"ts_ms":1500,"op"`, 1))
	other := func(millis string) engine.Record {
		return message(`{"id":"2"}`, strings.Replace(documentEvent("c", "", `{"_id":2}`), "1000", millis, 1))
	}
	const inserted = "insert {\"_id\":2} {\"_id\":2}\n"
	for _, c := range []struct {
		name     string
		messages []engine.Record
		ends     bool
		want     string
	}{
		{"is made needless by its delete", []engine.Record{bare, bare, other("1400"), message(`{"id":"1"}`, documentEvent("d", "", ""))}, true, inserted + `delete {"_id":1}`},
		{"or by its tombstone", []engine.Record{other("900"), bare, message(`{"id":"1"}`, "")}, true, inserted + `delete {"_id":1}`},
		{"is rejected once the delete is overdue", []engine.Record{bare, other("90000")}, false, inserted + "rejected: capture.mode"},
		{"or the input has ended", []engine.Record{bare, other("1400")}, true, inserted + "rejected: capture.mode"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for cut := range len(c.messages) {
				first, _ := newReader(t, defaults())
				out := valuetest.Process(t, first, c.messages[:cut]...)
				second := restored(t, snapshot(t, first))
				if err := second.Process(c.messages[cut:], out); err != nil {
					t.Fatal(err)
				}
				if c.ends {
					if err := second.End(out); err != nil {
						t.Fatal(err)
					}
				}
				valuetest.WantOutput(t, out, c.want)
				for _, reject := range out.Rejected {
					if reject.Record.Key != bare.Key || reject.Record.Value != bare.Value {
						t.Errorf("the reject is %s", valuetest.Line(&reject.Record))
					}
				}
			}
		})
	}
}

func TestStoredSplitOfVersion2(t *testing.T) {
	stored, err := os.ReadFile("testdata/split-v2.json")
	if err != nil {
		t.Fatal(err)
	}
	r := restored(t, []engine.Split{{ID: "in/orders/0", Position: stored}})
	out := valuetest.Process(t, r, message(keyOfTable("orders", "1"), rowEvent("c", "null", `{"id":1}`)))
	if err := r.End(out); err != nil {
		t.Fatal(err)
	}
	valuetest.WantOutput(t, out, "delete {\"id\":2}\ninsert {\"id\":1} {\"id\":1}\nrejected: capture.mode")
}
