//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// sendKeyed writes keys and values in turn. An empty value is a tombstone.
func (b broker) sendKeyed(ctx context.Context, topic string, pairs ...string) error {
	var messages []*kgo.Record
	for i := 0; i < len(pairs); i += 2 {
		m := &kgo.Record{Topic: topic, Key: []byte(pairs[i])}
		if pairs[i+1] != "" {
			m.Value = []byte(pairs[i+1])
		}
		messages = append(messages, m)
	}
	return b.client.ProduceSync(ctx, messages...).FirstErr()
}

// shopEvent returns the key and the value of a change to shop.items.
func shopEvent(op string, id, k int) []string {
	after := "null"
	if op != "d" {
		after = fmt.Sprintf(`{"id":%d,"k":%d,"tags":["a","b"]}`, id, k)
	}
	return []string{fmt.Sprintf(`{"id":%d}`, id), fmt.Sprintf(`{"op":%q,"before":null,"after":%s,"source":{"connector":"mysql","db":"shop","table":"items"}}`, op, after)}
}

// churn changes the rows with the ids from first up to end, until stop is called.
func (b broker) churn(topic string, first, end int) (stop func()) {
	ctx, cancel := context.WithCancel(b.t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		random := rand.New(rand.NewPCG(1, 2))
		for n := 1000; ctx.Err() == nil; n++ {
			time.Sleep(churnPause)
			change := shopEvent([]string{"c", "c", "c", "d"}[n%4], first+random.IntN(end-first), n)
			if err := b.sendKeyed(context.WithoutCancel(ctx), topic, change...); err != nil {
				b.t.Error(err)
				return
			}
		}
	})
	stop = func() { cancel(); writing.Wait() }
	b.t.Cleanup(stop)
	return stop
}

func repairFromDebezium(t *testing.T, m mirrored) {
	b := startKafkaStandIn(t)
	b.createTopic("items", 3, nil)
	var copied []string
	for id := range 500 {
		copied = append(copied, shopEvent("r", id, id)...)
	}
	must(t, b.sendKeyed(t.Context(), "items", copied...))
	must(t, b.sendKeyed(t.Context(), "items", append(shopEvent("d", 3, 0), `{"id":3}`, "")...))
	j := newJob(t, `
parallelism: 2
checkpoint: {interval: 100ms}
sources:
  changes: {type: kafka, brokers: [%q], topics: [items]}
operators:
  rows: {type: convert, inputs: [changes], from: debezium}
  kept: {type: filter, inputs: [rows], where: value.k != 4}
sinks:
  search: {type: elasticsearch, inputs: [kept], urls: %q, index: "debezium-{{topic}}"}
  letters: {type: file, inputs: [rows.errors], path: letters.jsonl}
`, b.addr, m.search.URL)
	const index = "debezium-items"
	p := j.start()
	p.await(func() error {
		if got := m.indexed(index); len(got) != 498 {
			return fmt.Errorf("the index has %d documents", len(got))
		}
		return nil
	})
	stop := b.churn("items", 10, 600)
	wrong := m.tamper(index)
	m.plant(index, "3", `{"k":3}`)
	j.wantRepair(wrong[0], wrong[1], "left over search "+index+" 3", wrong[2])
	stop()
	p.drain()
	j.once()
	if report := j.wantVerify("", 0).stdout.String(); !strings.HasPrefix(report, "search: ") || strings.Count(report, "\n") != 1 {
		t.Errorf("verify printed %s", report)
	}

	// Retention leaves nothing but one later change.
	before := m.indexed(index)
	ends, err := b.admin.ListEndOffsets(t.Context(), "items")
	must(t, err)
	cut := kadm.Offsets{}
	ends.Each(func(end kadm.ListedOffset) { cut.AddOffset(end.Topic, end.Partition, end.Offset, -1) })
	_, err = b.admin.DeleteRecords(t.Context(), cut)
	must(t, err)
	must(t, b.sendKeyed(t.Context(), "items", shopEvent("u", 1, 1)...))
	j.once()
	m.ask("DELETE", "/"+index+"/_doc/1", "")
	j.wantVerify("--repair", 3, "missing search "+index+" 1 repaired", fmt.Sprintf("unproven search %d rows that the source does not tell of: partition", len(before)-1))
	if !maps.Equal(m.indexed(index), before) {
		t.Error("the index has changed")
	}
	j.replaceInFile("!= 4", "!= 5")
	for _, flags := range []string{"--repair search", ""} {
		j.wantRefusal(flags, fmt.Sprintf("no longer tell of %d rows", len(before)-1), "--accept-gap search")
	}
	j.once("--accept-gap", "search")
}

func repairFromKeylessChanges(t *testing.T, w warehouse) {
	b := startKafkaStandIn(t)
	b.createTopic("cdc", 1, nil)
	w.exec(`CREATE TABLE parts (id int, name text, k int); CREATE UNIQUE INDEX ON parts (id)`)
	change := func(op, key, record string) string {
		return fmt.Sprintf(`{"_source_table":"parts","_optype":%q,"key":%s,"record":%s}`, op, key, record)
	}
	b.produce("cdc",
		change("INSERT", "null", `{"id":1,"name":"a","k":1}`), change("INSERT", "null", `{"id":2,"name":"b","k":2}`),
		change("INSERT", "null", `{"id":3,"name":"c","k":3}`), change("UPDATE", `{"id":1}`, `{"k":11}`),
		change("UPDATE", `{"id":2}`, `{"id":4}`), change("DELETE", `{"id":3}`, "null"))
	j := newJob(t, `
sources:
  cdc: {type: kafka, brokers: [%q], topics: [cdc]}
operators:
  rows: {type: convert, inputs: [cdc], from: synx_cdc}
sinks:
  db: {type: synxdb, inputs: [rows], url: %q, key: [id]}
`, b.addr, w.url())
	j.once()
	j.wantVerify("", 0)
	w.exec(`DELETE FROM parts WHERE id = 4; UPDATE parts SET name = 'x'; INSERT INTO parts VALUES (3, 'c', 3)`)
	place := " db " + w.schema + ".parts "
	j.wantRepair("stale"+place+"1", "left over"+place+"3", "missing"+place+"4")
	w.want("SELECT id, name, k FROM parts", "1|a|11", "4|b|2")

	w.exec(`INSERT INTO parts VALUES (NULL, 'n', 0)`)
	j.wantVerify("--repair", 1, "left over"+place+"null not repaired: its key holds a null,")
	w.exec(`DROP TABLE parts`)
	p := j.spawn(nil, "verify")
	p.wantExit(1)
}

func TestVerifyHudi(t *testing.T) {
	t.Parallel()
	for _, tableType := range []string{"merge_on_read", "copy_on_write"} {
		t.Run(tableType, func(t *testing.T) {
			t.Parallel()
			b := startKafkaStandIn(t)
			b.createTopic("rows", 2, nil)
			pipeline := func(where string) string {
				return fmt.Sprintf(`
checkpoint: {interval: 100ms}
sources:
  topic: {type: kafka, brokers: [%q], topics: [rows]}
operators:
  rows: {type: convert, inputs: [topic], from: json, key_from: json, as: upserts}
  kept: {type: filter, inputs: [rows], where: %q}
sinks:
  lake: {type: hudi, inputs: [kept], path: lake, table_type: %s, partition_by: [city], order_by: [at], commit_interval: 1s, compact_after: 2}
`, b.addr, where, tableType)
			}
			put := func(id int, city string, at int) {
				must(t, b.sendKeyed(t.Context(), "rows", fmt.Sprintf(`{"id":%d}`, id), fmt.Sprintf(`{"id":%d,"city":%q,"at":%d,"tags":["a","b"]}`, id, city, at)))
			}
			for id := range 5 {
				put(id, "a", 5)
			}
			j := newJob(t, "%s", pipeline("value.id != 0"))
			j.once()

			// The job holds these back until its next commit. The second is late.
			p := j.start()
			put(1, "b", 6)
			put(2, "b", 4)
			must(t, b.sendKeyed(t.Context(), "rows", `{"id":3}`, ""))
			j.wantVerify("", 0)
			p.drain()

			put(1, "c", 7)
			j.rewrite("%s", pipeline("value.id != 4"))
			j.wantVerify("", 1, "missing lake lake 0", "stale lake lake 1", "left over lake lake 4")
			j.wantVerify("--repair", 1, "missing lake lake 0 not repaired: only the job may write", "stale lake lake 1 not repaired:", "left over lake lake 4 not repaired:")
		})
	}
}
