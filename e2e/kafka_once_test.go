//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	onceRecords  = 100_000
	onceAccounts = 500
	oncePipeline = `
name: once
parallelism: %d
checkpoint: {interval: 20ms}
x-kafka: &kafka {type: kafka, brokers: %q}
x-sink: &sink {<<: *kafka, inputs: [text], delivery: exactly_once, transaction_timeout: 3s}
sources:
  in: {<<: *kafka, topics: payments}
operators:
  parsed: {type: convert, inputs: [in], from: json}
  by_account: {type: key_by, inputs: [parsed], fields: [account]}
  text: {type: convert, inputs: [by_account], to: json}
sinks:
  left: {<<: *sink, topic: left}
  right: {<<: *sink, topic: right}
`
)

func TestKafkaStandInExactlyOnce(t *testing.T) {
	t.Parallel()
	options := []kfake.Opt{kfake.Ports(freeAddress(t).Port), kfake.DataDir(t.TempDir())}
	fake, err := kfake.NewCluster(options...)
	must(t, err)
	t.Cleanup(func() { fake.Close() })
	b := dialBroker(t, fake.ListenAddrs()[0])
	b.kill = func() { fake.Close() }
	b.revive = func() {
		fake, err = kfake.NewCluster(options...)
		must(t, err)
	}
	kafkaExactlyOnce(t, b)
}

// payments feeds the job. Each account's payments are numbered from 0.
type payments struct {
	broker
	random *rand.Rand
	counts [onceAccounts]int
	total  int
}

func (p *payments) feed(n int) {
	messages := make([]*kgo.Record, n)
	for i := range messages {
		account := p.random.IntN(onceAccounts)
		messages[i] = &kgo.Record{Topic: "payments", Key: fmt.Append(nil, account), Value: fmt.Appendf(nil, `{"account":%d,"n":%d}`, account, p.counts[account])}
		p.counts[account]++
	}
	p.total += n
	must(p.t, p.client.ProduceSync(p.t.Context(), messages...).FirstErr())
}

func (p *payments) transactionIs(state string) error {
	described, err := p.admin.DescribeTransactions(p.t.Context(), "once-left-0")
	if got := described["once-left-0"].State; err == nil && got != state {
		err = fmt.Errorf("the transaction is %s, want %s", got, state)
	}
	return err
}

// freezeInTransaction stops the job at a moment when the broker has a transaction of it open.
func (p *payments) freezeInTransaction(job *process) {
	job.await(func() error {
		p.feed(100)
		for range 20 {
			must(p.t, job.cmd.Process.Signal(syscall.SIGSTOP))
			// The ping gives a commit that was on its way the time to land.
			must(p.t, p.client.Ping(p.t.Context()))
			if p.transactionIs("Ongoing") == nil {
				return nil
			}
			must(p.t, job.cmd.Process.Signal(syscall.SIGCONT))
			if err := p.client.Ping(p.t.Context()); err != nil { // lets the job run for a moment
				return err
			}
		}
		return errors.New("no open transaction was seen")
	})
}

// kafkaExactlyOnce sends records through an exchange into two exactly-once sinks, with every fault that those must survive.
func kafkaExactlyOnce(t *testing.T, b broker) {
	for _, topic := range []string{"payments", "left", "right"} {
		b.createTopic(topic, 4, nil)
	}
	p := &payments{broker: b, random: rand.New(rand.NewPCG(1, 1))}
	j := newJob(t, "")
	start := func() *process {
		j.rewrite(oncePipeline, 1+p.random.IntN(3), b.addr)
		return j.start()
	}
	published := func() int64 { return b.endOffsets("left", "right") }

	const kills = 15
	for range kills {
		const each = onceRecords / kills
		job, goal := start(), published()+1+p.random.Int64N(2*each)
		p.feed(each)
		job.await(func() error {
			if published() < goal {
				return fmt.Errorf("fewer than %d messages are published", goal)
			}
			return nil
		})
		job.kill()
	}

	// The broker restarts while a transaction is open, and the job goes on by itself.
	job := start()
	p.freezeInTransaction(job)
	b.kill()
	must(t, job.cmd.Process.Signal(syscall.SIGCONT))
	job.awaitLog("trying again")
	b.revive()

	// The job is frozen, and then dead, for longer than its transaction lasts.
	for _, signal := range []syscall.Signal{syscall.SIGCONT, syscall.SIGKILL} {
		eventually(t, func() error {
			p.freezeInTransaction(job)
			eventually(t, func() error {
				if p.transactionIs("Ongoing") == nil {
					return errors.New("the transaction has not timed out")
				}
				return nil
			})
			if p.transactionIs("CompleteCommit") == nil { // Its commit was on the way after all.
				must(t, job.cmd.Process.Signal(syscall.SIGCONT))
				return errors.New("no transaction has timed out")
			}
			return nil
		})
		must(t, job.cmd.Process.Signal(signal))
	}
	job.wantExit(-1)

	p.feed(max(onceRecords-p.total, 1))
	j.once()
	for _, topic := range []string{"left", "right"} {
		var next [onceAccounts]int
		for _, m := range b.committed(topic) {
			var payment struct{ Account, N int }
			must(t, json.Unmarshal(m.Value, &payment))
			if payment.N != next[payment.Account] {
				t.Fatalf("%s has payment %d of account %d where %d belongs", topic, payment.N, payment.Account, next[payment.Account])
			}
			next[payment.Account]++
		}
		if next != p.counts {
			t.Errorf("%s lacks the last payments of some accounts", topic)
		}
	}
	t.Logf("%d records, %d kills", p.total, kills+1)
}
