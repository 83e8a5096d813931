//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// No regular checkpoint comes while the test runs, so only early ones can bring a record to a target.
const promptPipeline = `
name: %[1]s
checkpoint: {interval: 1h}
sources:
  in: {type: kafka, brokers: %[2]q, topics: %[1]s-in}
operators:
  parsed: {type: convert, inputs: [in], from: json}
  keyed: {type: key_by, inputs: [parsed], fields: [id]}
  merged: {type: cdc_merge, inputs: [keyed], max_wait: 1ms}
  text: {type: convert, inputs: [merged], to: json}
sinks:
  topic: {type: kafka, brokers: %[2]q, inputs: [text], topic: %[1]s-out, delivery: exactly_once}
  table: {type: synxdb, inputs: [merged], url: %[3]q, table: items}
%[4]s
`

func TestOutputDoesNotWaitForTheInterval(t *testing.T) {
	t.Parallel()
	addr, postgres := sharedKafka(t).Addr, startPostgres(t)
	for name, cluster := range map[string]string{"prompt_alone": "", "prompt_spread": fmt.Sprintf(clusterBrief, addr, 2)} {
		dialWarehouse(t, postgres, nil, "").subtest(t, name, func(t *testing.T, w warehouse) {
			b := dialBroker(t, addr)
			b.createTopic(name+"-in", 2, nil)
			b.createTopic(name+"-out", 1, nil)
			w.exec("CREATE TABLE items (id int)")
			reader, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumeTopics(name+"-out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
			must(t, err)
			defer reader.Close()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()

			p := newJob(t, promptPipeline, name, addr, w.url(), cluster).start()
			for id := range 3 {
				b.produce(name+"-in", fmt.Sprintf(`{"id":%d}`, id))
				fetches := reader.PollRecords(ctx, 1)
				must(t, fetches.Err())
				if got := string(fetches.Records()[0].Value); !strings.Contains(got, fmt.Sprint(`"id":`, id)) {
					t.Fatalf("message %d is %s", id, got)
				}
				p.await(func() error { return w.holds("SELECT count(*) FROM items", fmt.Sprint(id+1)) })
			}
			p.drain()
		})
	}
}
