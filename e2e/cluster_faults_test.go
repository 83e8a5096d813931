//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/connectors/hudi/huditest"
)

var clusterRounds = flag.Int("cluster.rounds", 1, "how often TestCluster goes through its faults")

const (
	clusterAccounts = 37
	// The sinks that append would show a repeat, and the one that replaces rows a stale write.
	clusterFaultsPipeline = `
name: %[1]s
parallelism: 1
checkpoint: {interval: 300ms, store: %[3]q}
x-kafka: &kafka {type: kafka, brokers: %[2]q}
x-topic: &topic {<<: *kafka, inputs: [text], delivery: exactly_once, transaction_timeout: 3s}
x-table: &table {type: synxdb, inputs: [by_account], url: %[5]q}
sources:
  in: {<<: *kafka, topics: %[1]s-in}
operators:
  parsed: {type: convert, inputs: [in], from: json}
  by_account: {type: key_by, inputs: [parsed], fields: [account]}
  text: {type: convert, inputs: [by_account], to: json}
sinks:
  left: {<<: *topic, topic: %[1]s-left}
  right: {<<: *topic, topic: %[1]s-right}
  lake: {type: hudi, inputs: [by_account], path: %[4]q, operation: append, table_type: copy_on_write, commit_interval: 1s}
  history: {<<: *table, table: payments}
  latest: {<<: *table, table: latest, upsert: true}
%[6]s
`
)

// clusterPayments feeds a topic. Payment seq is number seq/clusterAccounts of account seq%clusterAccounts.
type clusterPayments struct {
	broker
	topic string
	mu    sync.Mutex
	total int
}

func (p *clusterPayments) feed(ctx context.Context, n int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var messages []*kgo.Record
	for ; n > 0; n, p.total = n-1, p.total+1 {
		account := p.total % clusterAccounts
		value := fmt.Appendf(nil, `{"seq":%d,"account":%d,"n":%d}`, p.total, account, p.total/clusterAccounts)
		messages = append(messages, &kgo.Record{Topic: p.topic, Key: fmt.Append(nil, account), Value: value})
	}
	return p.client.ProduceSync(ctx, messages...).FirstErr()
}

func (p *clusterPayments) sent() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total
}

// flow feeds the topic until stop is called.
func (p *clusterPayments) flow() (stop func()) {
	stopped := make(chan struct{})
	var feeder sync.WaitGroup
	feeder.Go(func() {
		for ticks := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-stopped:
				return
			case <-ticks:
			}
			if err := p.feed(p.t.Context(), 10); err != nil {
				p.t.Error(err)
				return
			}
		}
	})
	return sync.OnceFunc(func() { close(stopped); feeder.Wait() })
}

// troubledCrew causes faults. Each begins and ends with three workers.
type troubledCrew struct {
	crew
	db       warehouse
	payments *clusterPayments
	random   *rand.Rand
}

// awaitProgress waits until a payment of every account that is made from now on has passed all stages.
func (c *troubledCrew) awaitProgress() {
	c.t.Helper()
	query := fmt.Sprintf("SELECT count(*) FROM latest WHERE seq >= %d", c.payments.sent())
	c.await(func() error { return c.db.holds(query, strconv.Itoa(clusterAccounts)) })
}

// anyWorker picks a worker, at any moment in the course of a checkpoint.
func (c *troubledCrew) anyWorker() int {
	time.Sleep(time.Duration(c.random.IntN(300)) * time.Millisecond)
	return c.random.IntN(len(c.workers))
}

func (c *troubledCrew) killTwo() {
	for range 2 {
		c.dismiss(c.anyWorker()).kill()
		c.hire()
	}
}

func (c *troubledCrew) pauseOne() {
	i := c.anyWorker()
	signalWorkers(syscall.SIGSTOP, c.workers[i])
	c.awaitMembers(slices.Delete(slices.Clone(c.workers), i, i+1)...)
	c.awaitProgress()
	signalWorkers(syscall.SIGCONT, c.workers[i])
}

// pauseAllInCommit makes zombies of the owners of all tasks, one of which has the database's locks.
func (c *troubledCrew) pauseAllInCommit() {
	trap := c.db.proxy.HoldCommit()
	c.await(func() error {
		select {
		case <-trap.Sprung:
			return nil
		default:
			return errors.New("no commit was caught")
		}
	})
	zombies := slices.Clone(c.workers)
	signalWorkers(syscall.SIGSTOP, zombies...)
	c.awaitMembers(c.hire())
	c.awaitProgress()
	trap.Pass()
	signalWorkers(syscall.SIGCONT, zombies...)
	c.awaitMembers(c.workers...)
	c.awaitProgress()
	c.dismiss(c.anyWorker()).drain()
}

// killAll keeps the job down until the broker has aborted what it left open.
func (c *troubledCrew) killAll() {
	const transactionTimeout = 3 * time.Second
	c.anyWorker()
	signalWorkers(syscall.SIGKILL, c.workers...)
	c.workers = nil
	time.Sleep(transactionTimeout + time.Second)
	for range 3 {
		c.hire()
	}
}

func clusterFaults(t *testing.T, b broker, w warehouse, name string, seed uint64, env []string, place func(string) string) {
	for _, topic := range []string{"-in", "-left", "-right"} {
		b.createTopic(name+topic, 3, nil)
	}
	w.exec("CREATE TABLE payments (seq int, account int, n int); CREATE TABLE latest (seq int, account int PRIMARY KEY, n int)")
	j := newJob(t, clusterFaultsPipeline, name, b.addr, place("checkpoints"), place("lake"), w.url(), fmt.Sprintf(clusterBrief, b.addr, 2))
	j.env = env
	c := &troubledCrew{
		crew: crew{job: j, broker: b, pipeline: name}, db: w,
		payments: &clusterPayments{broker: b, topic: name + "-in"}, random: rand.New(rand.NewPCG(seed, 0)),
	}
	stop := c.payments.flow()
	defer stop()

	survive := func(what string, fault func()) {
		began := time.Now()
		fault()
		c.awaitMembers(c.workers...)
		c.awaitProgress()
		t.Logf("%s: %s", what, time.Since(began).Round(100*time.Millisecond))
	}
	survive("three start at once", func() { c.hire(); c.hire(); c.hire() })
	for range *clusterRounds {
		survive("two are killed", c.killTwo)
		survive("one is paused", c.pauseOne)
		survive("all are paused, one joins, one leaves", c.pauseAllInCommit)
		survive("all are down", c.killAll)
	}
	stop()
	c.drainAll()
	j.once()

	total := c.payments.sent()
	var all, latest []string
	for seq := range total {
		if all = append(all, strconv.Itoa(seq)); seq >= total-clusterAccounts {
			latest = append(latest, strconv.Itoa(seq))
		}
	}
	slices.Sort(all)
	clusterWantInOrder(t, b, name+"-left", total)
	clusterWantInOrder(t, b, name+"-right", total)
	w.want("SELECT seq FROM payments", all...)
	w.want("SELECT seq FROM latest", latest...)
	huditest.Want(t, hudiLines(readHudi(t, env, place("lake"))[0], "seq"), all...)
	t.Logf("%d records, %d workers", total, c.hired)
}

func clusterWantInOrder(t *testing.T, b broker, topic string, total int) {
	t.Helper()
	var next [clusterAccounts]int
	messages := b.committed(topic)
	for _, m := range messages {
		var payment struct{ Account, N int }
		must(t, json.Unmarshal(m.Value, &payment))
		if payment.N != next[payment.Account] {
			t.Fatalf("%s has payment %d of account %d where %d belongs", topic, payment.N, payment.Account, next[payment.Account])
		}
		next[payment.Account]++
	}
	if len(messages) != total {
		t.Errorf("%s has %d payments, want %d", topic, len(messages), total)
	}
}
