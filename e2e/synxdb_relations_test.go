//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// keyedMessage takes the empty value for a tombstone.
func keyedMessage(topic, key, value string, headers ...kgo.RecordHeader) *kgo.Record {
	m := &kgo.Record{Topic: topic, Key: []byte(key), Headers: headers}
	if value != "" {
		m.Value = []byte(value)
	}
	return m
}

func (b broker) send(messages ...*kgo.Record) {
	b.t.Helper()
	must(b.t, b.client.ProduceSync(b.t.Context(), messages...).FirstErr())
}

// reading returns a job that reads topics, and keeps their offsets in the database.
func (w warehouse) reading(b broker, topics, format, keys string) *job {
	return newJob(w.t, warehousePipeline, "1h", fmt.Sprintf("type: kafka, topics: [%s], brokers: %q", topics, b.addr), format, w.url(), strings.Trim(keys+","+w.keys, ", "))
}

// awaitParked waits until the sink has committed some records that wait, or has none.
func (w warehouse) awaitParked(p *process, some bool) {
	w.t.Helper()
	p.await(func() error {
		return w.holds(fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM streamctl_job_db_rejects WHERE seq < 0) = %t", some), "t")
	})
}

func synxdbForeignKeyOrder(_ *testing.T, w warehouse) {
	w.exec(`CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE items (id int PRIMARY KEY, order_id int REFERENCES orders);
		CREATE TABLE notes (order_id int REFERENCES orders, at serial);
		CREATE TABLE teams (id int PRIMARY KEY, head int); CREATE TABLE staff (id int PRIMARY KEY, team int REFERENCES teams, boss int REFERENCES staff);
		ALTER TABLE teams ADD FOREIGN KEY (head) REFERENCES staff`)
	const counts = "SELECT (SELECT count(*) FROM items), (SELECT count(*) FROM notes), (SELECT count(*) FROM teams WHERE head = id), (SELECT count(*) FROM staff)"
	l := w.loading(fromDebezium, "flush: {records: 600, interval: 1h}") // No early checkpoint cuts the batches elsewhere.
	l.loadInBulk(numberedEvents(200, created("orders", `{"id":#}`), created("items", `{"id":#,"order_id":#}`),
		created("teams", `{"id":#,"head":null}`), created("staff", `{"id":#,"team":#,"boss":1}`), updated("teams", `{"id":#,"head":#}`))...)
	w.want(counts, "200|0|200|200")

	// Each table's changes come in a run of their own, and in the wrong order.
	l.loadInBulk(slices.Concat(
		numberedEvents(200, deleted("orders", `{"id":#}`)),
		numberedEvents(200, deleted("teams", `{"id":#}`), deleted("staff", `{"id":#}`)),
		numberedEvents(500, created("items", `{"id":9000#,"order_id":9000#}`), created("notes", `{"order_id":9000#}`)),
		numberedEvents(200, deleted("items", `{"id":#}`)),
		numberedEvents(500, created("orders", `{"id":9000#}`)))...)
	w.want(counts, "500|500|0|0")
	w.want("SELECT count(*) FROM orders", "500")

	l.loadInBulk(append(numberedEvents(700, created("staff", `{"id":#,"boss":1}`)), updated("staff", `{"id":700,"boss":699}`))...)
	l.loadInBulk(numberedEvents(700, deleted("staff", `{"id":#}`))...)
	w.want(counts, "500|500|0|0")
	w.want("TABLE streamctl_job_db_rejects")
}

func synxdbDeferredKeys(_ *testing.T, w warehouse) {
	w.exec(`CREATE TABLE orders (id int PRIMARY KEY, n int, first int); CREATE TABLE items (id int PRIMARY KEY, order_id int REFERENCES orders DEFERRABLE INITIALLY DEFERRED);
		ALTER TABLE orders ADD FOREIGN KEY (first) REFERENCES items DEFERRABLE`)
	l := w.loading(fromDebezium, "reject_limit: 9+errors")
	l.load(created("items", `{"id":1,"order_id":1}`), created("items", `{"id":2,"order_id":2}`), created("orders", `{"id":2,"n":"bad"}`), created("orders", `{"id":1,"n":1,"first":1}`))
	w.want("SELECT * FROM orders FULL JOIN items ON order_id = orders.id", "1|1|1|1|1")
	l.wantRejected(map[string]string{"2": "violates foreign key", "3": `column "n"`})
}

func synxdbOrphans(t *testing.T, w warehouse) {
	w.exec("CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE items (id int PRIMARY KEY, order_id int REFERENCES orders, n int)")
	b := startKafkaStandIn(t)
	b.createTopic("shop", 1, nil)
	event := func(id, text string) *kgo.Record { return keyedMessage("shop", `{"id":`+id+`}`, text) }
	j := w.reading(b, "shop", fromDebezium, "flush: {interval: 10ms}")
	p := j.start()
	b.send(event("1", created("items", `{"id":1,"order_id":1,"n":1}`)), event("2", created("items", `{"id":2,"order_id":2,"n":1}`)))
	w.awaitParked(p, true)
	p.kill()
	p = j.start()
	b.send(event("2", updated("items", `{"id":2,"order_id":2,"n":2}`)), event("1", created("orders", `{"id":1}`)))
	p.await(func() error { return w.holds("TABLE items", "1|1|1") })
	p.drain()

	// The end of the input ends the wait, and so does the time.
	p = j.spawn(nil, "run", "--once")
	p.wantExit(1)
	p.awaitLog("position 1: table " + w.schema + `.items: insert or update on table "items" violates foreign key`)
	j.rewrite("%s", strings.Replace(j.read("job.yaml"), "flush:", "reorder_timeout: 50ms, flush:", 1))
	p = j.spawn(nil, "run")
	p.wantExit(1)
	p.awaitLog("waited in vain")
	w.exec("INSERT INTO orders VALUES (2)")
	j.once()
	w.want("TABLE items", "1|1|1", "2|2|2")
	w.want("TABLE streamctl_job_db_rejects")
}

// synxdbKeyChanges sends the halves of each change of key in batches of their own.
func synxdbKeyChanges(t *testing.T, w warehouse) {
	w.exec(`CREATE TABLE users (id int PRIMARY KEY, name text);
		CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO users VALUES (1, 'a'), (2, 'b'); INSERT INTO orders VALUES (1, 1), (2, 2)`)
	b := startKafkaStandIn(t)
	b.createTopic("users", 1, nil)
	leaving := func(from, to int) *kgo.Record {
		return keyedMessage("users", idKey(from), deleted("users", idKey(from)), kgo.RecordHeader{Key: "__debezium.newkey", Value: []byte(idKey(to))})
	}
	arriving := func(from, to int) *kgo.Record {
		return keyedMessage("users", idKey(to), created("users", fmt.Sprintf(`{"id":%d,"name":"moved"}`, to)), kgo.RecordHeader{Key: "__debezium.oldkey", Value: []byte(idKey(from))})
	}
	p := w.reading(b, "users", fromDebezium, "flush: {interval: 10ms}").start()
	b.send(leaving(1, 10), keyedMessage("users", idKey(1), created("users", `{"id":1,"name":"anew"}`)))
	w.awaitParked(p, true)
	b.send(arriving(1, 10))
	w.awaitParked(p, false)
	b.send(arriving(2, 20))
	w.awaitParked(p, true)
	b.send(keyedMessage("users", idKey(2), updated("users", `{"id":2,"name":"older"}`)), leaving(2, 20))
	w.awaitParked(p, false)
	p.drain()
	w.want("SELECT users.*, orders.id FROM users FULL JOIN orders ON user_id = users.id", "1|anew|∅", "10|moved|1", "20|moved|2")
}

func idKey(id int) string { return fmt.Sprintf(`{"id":%d}`, id) }

// synxdbCascadingUpdates has a source that does not report what its cascades do.
func synxdbCascadingUpdates(_ *testing.T, w warehouse) {
	w.exec(`CREATE TABLE users (id int PRIMARY KEY, code text UNIQUE);
		CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users ON UPDATE CASCADE, code text REFERENCES users (code) ON UPDATE CASCADE)`)
	w.loading(fromDebezium, "").load(
		created("users", `{"id":1,"code":"a"}`), created("orders", `{"id":1,"user_id":1,"code":"a"}`),
		debeziumChange("u", "users", `{"id":1}`, `{"id":2,"code":"a"}`), created("orders", `{"id":2,"user_id":2,"code":"a"}`),
		updated("users", `{"id":2,"code":"b"}`), created("users", `{"id":1,"code":"a"}`), created("orders", `{"id":3,"user_id":1,"code":"a"}`),
	)
	w.want("TABLE orders", "1|2|b", "2|2|b", "3|1|a")
}

// familyTree makes random changes to three generations of tables, and reports them as Debezium does for PostgreSQL.
type familyTree struct {
	random   *rand.Rand
	rows     [3]map[int]familyRow
	messages []*kgo.Record
	lastID   int
	clock    int
}

type familyRow struct{ parent, tag int }

var generations = [3]string{"users", "orders", "items"}

func (f *familyTree) report(generation int, op string, id int, headers ...kgo.RecordHeader) {
	table, before, after := generations[generation], idKey(id), "null"
	if row := f.rows[generation][id]; op != "d" {
		before, after = "null", fmt.Sprintf(`{"id":%d,"parent":%d,"tag":%d}`, id, row.parent, row.tag)
	}
	event := fmt.Sprintf(`{"op":%q,"source":{"connector":"postgresql","db":"shop","table":%q,"ts_ms":%d},"before":%s,"after":%s}`, op, table, f.clock, before, after)
	f.messages = append(f.messages, keyedMessage(table, idKey(id), event, headers...))
}

// pick returns zero if there is no row.
func (f *familyTree) pick(generation int) int {
	if generation < 0 || len(f.rows[generation]) == 0 {
		return 0
	}
	return slices.Sorted(maps.Keys(f.rows[generation]))[f.random.IntN(len(f.rows[generation]))]
}

func (f *familyTree) children(generation, id int) (ids []int) {
	if generation+1 == len(f.rows) {
		return nil
	}
	for child, row := range f.rows[generation+1] {
		if row.parent == id {
			ids = append(ids, child)
		}
	}
	slices.Sort(ids)
	return ids
}

func (f *familyTree) put(generation int, op string, id int, row familyRow, headers ...kgo.RecordHeader) {
	f.rows[generation][id] = row
	f.report(generation, op, id, headers...)
}

func (f *familyTree) remove(generation, id int, headers ...kgo.RecordHeader) {
	delete(f.rows[generation], id)
	f.report(generation, "d", id, headers...)
	for _, child := range f.children(generation, id) {
		f.remove(generation+1, child)
	}
}

func (f *familyTree) handChildren(generation, from, to int) {
	for _, child := range f.children(generation, from) {
		f.put(generation+1, "u", child, familyRow{to, f.rows[generation+1][child].tag})
	}
}

func (f *familyTree) change() {
	f.clock, f.lastID = f.clock+1, f.lastID+1
	generation := f.random.IntN(len(f.rows))
	id, other, parent := f.pick(generation), f.pick(generation), f.pick(generation-1)
	row := f.rows[generation][id]
	switch kind := f.random.IntN(12); {
	case generation > 0 && parent == 0:
	case kind < 5 || id == other:
		f.put(generation, "c", f.lastID, familyRow{parent, f.lastID})
	case kind == 5:
		f.put(generation, "u", id, familyRow{parent, row.tag})
	case kind == 6:
		f.remove(generation, id)
	case kind == 7:
		f.handChildren(generation, id, other)
		f.remove(generation, id)
	case kind == 8:
		f.remove(generation, id)
		f.clock++
		f.put(generation, "c", []int{id, f.lastID}[f.random.IntN(2)], familyRow{parent, row.tag})
	case kind == 9:
		swapped := f.rows[generation][other]
		f.put(generation, "u", id, familyRow{row.parent, swapped.tag})
		f.put(generation, "u", other, familyRow{swapped.parent, row.tag})
	default:
		f.handChildren(generation, id, f.lastID)
		f.remove(generation, id, kgo.RecordHeader{Key: "__debezium.newkey", Value: []byte(idKey(f.lastID))})
		f.put(generation, "c", f.lastID, row, kgo.RecordHeader{Key: "__debezium.oldkey", Value: []byte(idKey(id))})
	}
}

// synxdbFamilyTrees reads a backlog with a topic for each table, so that some partitions are far ahead of others.
func synxdbFamilyTrees(t *testing.T, w warehouse) {
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("STREAMCTL_FAMILY_SEEDS"), "4"), 10, 64)
	must(t, err)
	for seed := range seeds {
		actions := []string{"", "ON DELETE CASCADE", "ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED"}[seed%4]
		w.subtest(t, fmt.Sprint("seed ", seed), func(t *testing.T, w warehouse) {
			f := &familyTree{random: rand.New(rand.NewPCG(seed, 0)), rows: [3]map[int]familyRow{{}, {}, {}}}
			b, reference := startKafkaStandIn(t), ""
			for _, table := range generations {
				w.exec(fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY, parent int %s, tag int NOT NULL UNIQUE)", table, reference))
				b.createTopic(table, 2, nil)
				reference = "REFERENCES " + table + " " + actions
			}
			j := w.reading(b, strings.Join(generations[:], ", "), fromDebezium, "flush: {records: 60}")
			for range 2 {
				for f.messages = nil; len(f.messages) < 250; {
					f.change()
				}
				b.send(f.messages...)
				j.once()
				for generation, table := range generations {
					var want []string
					for id, row := range f.rows[generation] {
						want = append(want, fmt.Sprintf("%d|%d|%d", id, row.parent, row.tag))
					}
					w.want("TABLE "+table, want...)
				}
			}
		})
	}
}
