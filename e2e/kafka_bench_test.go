//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/e2e/internal/results"
	"streamctl/e2e/internal/servers"
)

// BenchmarkKafkaPassThrough copies a topic with streamctl and with a bare loop
// on the same library, in turn. Each is timed from its start until the target holds every message.
func BenchmarkKafkaPassThrough(b *testing.B) {
	const messages, size, partitions, rounds = 2_000_000, 200, 4, 5
	// The broker's data stays in memory. On the checkpoints' disk, each sync would wait for its writes too.
	k, _ := startKafka(b, servers.KafkaOptions{Dir: "/dev/shm", Properties: map[string]string{"log.segment.delete.delay.ms": "0"}})
	k.createTopic("source", partitions, nil)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range messages {
		value := fmt.Appendf(nil, `{"id":%d,"trace":"%x%x%x%x","note":%*q}`, i, random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), size-100, "")
		k.client.Produce(b.Context(), &kgo.Record{Topic: "source", Key: fmt.Append(nil, i), Value: value}, nil)
	}
	must(b, k.client.Flush(b.Context()))

	rates, peaks := map[string][]float64{}, map[string]float64{}
	for round := range rounds + 1 {
		for _, who := range []string{"bare", "at_least_once", "exactly_once"} {
			target := fmt.Sprint(who, round)
			k.createTopic(target, partitions, nil)
			began := time.Now()
			if who == "bare" {
				k.copyBare(target, messages)
			} else {
				peaks[who] = max(peaks[who], k.copyWithStreamctl(target, who))
			}
			took := time.Since(began)
			if round > 0 { // The first round warms the broker up.
				rates[who] = append(rates[who], messages/took.Seconds())
			}
			if got := k.endOffsets(target); got < messages {
				b.Fatalf("%s has copied %d messages", who, got)
			}
			_, err := k.admin.DeleteTopic(b.Context(), target)
			must(b, err)
		}
	}
	for who, perRound := range rates {
		b.Logf("%s, messages/s per round: %.0f", who, perRound)
	}
	b.ReportMetric(results.MedianOf(rates["bare"]), "bare-messages/s")
	for who, peak := range peaks {
		b.ReportMetric(results.MedianOf(rates[who])/results.MedianOf(rates["bare"]), who+"/bare")
		b.ReportMetric(peak, who+"-peak-MiB")
	}
}

func (b broker) copyBare(target string, messages int) {
	cl, err := kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.ConsumeTopics("source"))
	must(b.t, err)
	defer cl.Close()
	for messages > 0 {
		fetches := cl.PollFetches(b.t.Context())
		must(b.t, fetches.Err())
		for m := range fetches.RecordsAll() {
			m.Topic = target
			cl.Produce(b.t.Context(), m, nil)
			messages--
		}
	}
	must(b.t, cl.Flush(b.t.Context()))
}

// copyWithStreamctl runs with default settings, and returns the peak memory.
func (b broker) copyWithStreamctl(target, delivery string) (peakMiB float64) {
	p := newJob(b.t, `
name: %[2]s
sources:
  in: {type: kafka, brokers: %[1]q, topics: source}
sinks:
  out: {type: kafka, inputs: [in], brokers: %[1]q, topic: %[2]s, delivery: %[3]s}
`, b.addr, target, delivery).spawn(io.Discard, "run", "--once")
	for ticks := time.Tick(20 * time.Millisecond); p.running(); {
		select {
		case <-ticks:
			peakMiB = max(peakMiB, p.peakMiB())
		case <-p.exited:
		}
	}
	p.wantExit(0)
	return peakMiB
}
