//go:build e2e

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/e2e/internal/pgproxy"
)

const ledgerPartitions = 3

func startKafkaStandIn(t testing.TB) broker {
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(fake.Close)
	return dialBroker(t, fake.ListenAddrs()[0])
}

// ledgerModel makes random changes to accounts, and knows what the tables must hold after them.
type ledgerModel struct {
	w        warehouse
	producer *kgo.Client
	random   *rand.Rand

	accounts map[int]ledgerAccount
	lines    []string
	refused  []string
	changes  int
}

type ledgerAccount struct{ balance, note string }

// feed sends Debezium events with no Kafka key. An account stays in one partition, even when its id changes.
func (m *ledgerModel) feed(n int) {
	var messages []*kgo.Record
	for i := range n {
		m.changes++
		id := m.random.IntN(10 * ledgerPartitions)
		send := func(op, table, before, after string) {
			messages = append(messages, &kgo.Record{Topic: "changes", Partition: int32(id % ledgerPartitions), Value: []byte(debeziumChange(op, table, before, after))})
		}
		m.change(id, send)
		m.lines = append(m.lines, fmt.Sprint(m.changes))
		send("c", "lines", "", fmt.Sprintf(`{"n":%d}`, m.changes))
		if i == 0 {
			m.refused = append(m.refused, fmt.Sprintf(`{"n":"bad %d"}`, m.changes))
			send("c", "lines", "", m.refused[len(m.refused)-1])
		}
	}
	must(m.w.t, m.producer.ProduceSync(m.w.t.Context(), messages...).FirstErr())
}

func (m *ledgerModel) change(id int, send func(op, table, before, after string)) {
	old, exists := m.accounts[id]
	next := ledgerAccount{fmt.Sprint(m.changes), fmt.Sprint("note ", m.changes)}
	oldKey, op, newID := fmt.Sprintf(`{"id":%d,"balance":null,"note":null}`, id), "u", id
	kind := m.random.IntN(8)
	if other := id%ledgerPartitions + ledgerPartitions*m.random.IntN(10); exists && kind%4 == 1 && m.accounts[other] == (ledgerAccount{}) {
		newID = other
	}
	if !exists {
		op, oldKey = "c", ""
	}
	note := fmt.Sprintf(`,"note":%q`, next.note)
	switch delete(m.accounts, id); {
	case exists && kind == 0:
		send("d", "accounts", oldKey, "")
		return
	case exists && (kind == 2 || kind == 5):
		note, next.note = `,"note":"__debezium_unavailable_value"`, old.note
	case kind == 1 || kind == 3:
		note, next.note = "", "none"
	}
	m.accounts[newID] = next
	send(op, "accounts", oldKey, fmt.Sprintf(`{"id":%d,"balance":%s%s}`, newID, next.balance, note))
}

func (m *ledgerModel) matches() error {
	var accounts []string
	for id, a := range m.accounts {
		accounts = append(accounts, fmt.Sprintf("%d|%s|%s", id, a.balance, a.note))
	}
	return cmp.Or(m.w.holds("TABLE lines", m.lines...), m.w.holds("TABLE accounts", accounts...))
}

// spring feeds the job until a commit is caught.
func (m *ledgerModel) spring(p *process, trap *pgproxy.Trap) {
	m.feed(60)
	p.await(func() error {
		select {
		case <-trap.Sprung:
			return nil
		default:
			return errors.New("no commit was caught")
		}
	})
}

func synxdbCrashes(t *testing.T, w warehouse, byOffsets bool) {
	w.exec("CREATE TABLE accounts (id int PRIMARY KEY, balance int, note text DEFAULT 'none'); CREATE TABLE lines (n int)")
	b := startKafkaStandIn(t)
	b.createTopic("changes", ledgerPartitions, nil)
	producer, err := kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer producer.Close()

	m := &ledgerModel{w: w, producer: producer, random: rand.New(rand.NewPCG(1, 1)), accounts: map[int]ledgerAccount{}}

	// With offsets, the checkpoint stays far behind the database. cdc_merge forces the other mode.
	interval, mode := "1h", `"offsets"`
	if !byOffsets {
		interval, mode = "50ms", `"checkpoints"`
	}
	text := fmt.Sprintf(warehousePipeline, interval, fmt.Sprintf("type: kafka, topics: changes, brokers: %q", b.addr), "from: debezium", w.url(),
		"reject_limit: 10, flush: {records: 50, interval: 20ms}, "+w.keys) + warehouseErrors
	if !byOffsets {
		text = strings.NewReplacer("inputs: [rows]", "inputs: [merged]", "sinks:", "  merged: {type: cdc_merge, inputs: [rows]}\nsinks:").Replace(text)
	}
	j := newJob(t, "%s", text)
	p := j.start()
	for _, fault := range []struct {
		name   string
		hold   func() *pgproxy.Trap
		killed bool
	}{
		{"killed before COMMIT", w.proxy.HoldCommit, true},
		{"killed after COMMIT", w.proxy.HoldReply, true},
		{"COMMIT lost", w.proxy.HoldCommit, false},
		{"reply lost", w.proxy.HoldReply, false},
	} {
		t.Log(fault.name)
		trap := fault.hold()
		m.spring(p, trap)
		if fault.killed {
			p.kill()
		}
		if trap.Cut(); fault.killed {
			p = j.start()
		}
		p.await(m.matches)
	}

	t.Log("killed during COMMIT, which lands while the next run waits for it")
	trap := w.proxy.HoldCommit()
	m.spring(p, trap)
	p.kill()
	p = j.spawn(nil, "run")
	p.await(func() error { return w.holds("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted", "t") })
	trap.Pass()
	p.awaitLog("running")
	p.await(m.matches)

	t.Log("two writers, of which the first is paused in a transaction")
	trap = w.proxy.HoldCommit()
	m.spring(p, trap)
	must(t, p.cmd.Process.Signal(syscall.SIGSTOP))
	j = j.clone()
	zombie := p
	p = j.start()
	p.awaitLog("ending its session")
	trap.Cut()
	must(t, zombie.cmd.Process.Signal(syscall.SIGCONT))
	m.feed(60)
	zombie.wantExit(1)
	zombie.awaitLog("another writer has taken the sink over")
	p.await(m.matches)

	p.drain()
	must(t, m.matches())
	w.want("SELECT progress::json->'mode' FROM streamctl_job_db", mode)
	var refused []string
	for _, letter := range j.rejectedLetters() {
		refused = append(refused, string(letter.Record.Value))
	}
	if slices.Sort(refused); !slices.Equal(refused, slices.Sorted(slices.Values(m.refused))) {
		t.Errorf("the rejected rows are %q, want %q", refused, m.refused)
	}

	if byOffsets {
		t.Log("no checkpoint")
		m.feed(10)
		newJob(t, "%s", text).once()
		must(t, m.matches())
	}
}

// synxdbNewTopic also follows a table that is changed by hand under a running job.
func synxdbNewTopic(t *testing.T, w warehouse) {
	w.exec("CREATE TABLE items (id int PRIMARY KEY, n int)")
	b := startKafkaStandIn(t)
	b.createTopic("items", 1, nil)
	newRun := func() *job {
		return newJob(t, warehousePipeline, "1h", fmt.Sprintf("type: kafka, topics: items, brokers: %q", b.addr), fromJSON, w.url(), "table: items, upsert: true, flush: {interval: 10ms}")
	}
	p := newRun().start()
	b.produce("items", `{"id":1,"n":1}`)
	p.await(func() error { return w.holds("TABLE items", "1|1") })
	w.exec("ALTER TABLE items ADD note text; UPDATE items SET note = 'by hand'")
	b.produce("items", `{"id":1,"n":2}`)
	p.await(func() error { return w.holds("TABLE items", "1|2|by hand") })
	w.exec("ALTER TABLE items ADD size int")
	b.produce("items", `{"id":1,"size":3}`)
	p.await(func() error { return w.holds("TABLE items", "1|2|by hand|3") })
	p.drain()

	p = newRun().start()
	p.awaitLog("starting where the sink's target left off")
	b.produce("items", `{"id":1,"size":4}`)
	p.await(func() error { return w.holds("SELECT size FROM items", "4") })
	p.drain()

	_, err := b.admin.DeleteTopic(t.Context(), "items")
	must(t, err)
	b = dialBroker(t, b.addr)
	b.createTopic("items", 1, nil)
	b.produce("items", `{"id":2}`)
	newRun().once()
	w.want("SELECT id FROM items", "1", "2")
}

// synxdbLeavingOffsets gives a job keyed state after a crash that has left its database ahead of its checkpoint.
func synxdbLeavingOffsets(t *testing.T, w warehouse) {
	w.exec("CREATE TABLE lines (n int)")
	b := startKafkaStandIn(t)
	b.createTopic("lines", 2, nil)
	var want []string
	feed := func() {
		for range 20 {
			want = append(want, fmt.Sprint(len(want)))
			b.send(keyedMessage("lines", idKey(len(want)), created("lines", `{"n":`+want[len(want)-1]+"}")))
		}
	}
	j := w.reading(b, "lines", fromDebezium, "flush: {interval: 10ms}")
	p := j.start()
	feed()
	p.await(func() error { return w.holds("TABLE lines", want...) })
	p.kill()
	j.rewrite("%s", strings.NewReplacer("inputs: [rows]", "inputs: [merged]", "sinks:", "  merged: {type: cdc_merge, inputs: [rows]}\nsinks:").Replace(j.read("job.yaml")))
	for range 2 {
		feed()
		j.once()
		w.want("TABLE lines", want...)
	}
	w.want("SELECT progress::json->'mode' FROM streamctl_job_db", `"checkpoints"`)
}
