//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The throttle keeps the job behind. The file sink is exactly once, so it shows the order in which each key was read.
const kafkaGrowthPipeline = `
parallelism: %d
checkpoint: {interval: 20ms}
sources:
  in: {type: kafka, brokers: %q, topics: growing, discovery_interval: 100ms}
operators:
  slow: {type: throttle, inputs: [in], rate: 4000}
sinks:
  out: {type: file, inputs: [slow], path: out.jsonl, format: value}
`

func kafkaGrowth(t *testing.T, b broker) {
	const keys = 1000
	rounds := 0
	// Each round has a producer of its own, which knows the topic's present size.
	write := func(more int) {
		producer := dialBroker(t, b.addr).client
		for range more {
			var messages []*kgo.Record
			for key := range keys {
				messages = append(messages, &kgo.Record{Topic: "growing", Key: fmt.Append(nil, key), Value: fmt.Appendf(nil, `{"key":%d,"round":%d}`, key, rounds)})
			}
			must(t, producer.ProduceSync(t.Context(), messages...).FirstErr())
			rounds++
		}
	}
	growTo := func(partitions int) {
		_, err := b.admin.UpdatePartitions(t.Context(), partitions, "growing")
		must(t, err)
		eventually(t, func() error {
			ends, err := b.admin.ListEndOffsets(t.Context(), "growing")
			if err == nil && len(ends["growing"]) < partitions {
				err = fmt.Errorf("the topic has %d partitions", len(ends["growing"]))
			}
			if err != nil {
				return err
			}
			return ends.Error()
		})
	}
	j := newJob(t, kafkaGrowthPipeline, 3, b.addr)
	awaitLines := func(p *process, n int) {
		p.await(func() error {
			if got := strings.Count(j.read("out.jsonl"), "\n"); got < n {
				return fmt.Errorf("%d lines are written, want %d", got, n)
			}
			return nil
		})
	}

	b.createTopic("growing", 2, nil)
	write(3)
	growTo(3)
	write(1)
	p := j.start()
	awaitLines(p, keys)
	p.kill()

	j.rewrite(kafkaGrowthPipeline, 4, b.addr)
	p = j.start()
	p.awaitLog("read_together=[]")
	write(8)
	growTo(6)
	write(1)
	awaitLines(p, rounds*keys)
	p.drain()

	var next [keys]int
	for line := range strings.Lines(j.read("out.jsonl")) {
		var m struct{ Key, Round int }
		must(t, json.Unmarshal([]byte(line), &m))
		if m.Round != next[m.Key] {
			t.Fatalf("key %d has round %d where %d belongs", m.Key, m.Round, next[m.Key])
		}
		next[m.Key]++
	}
}
