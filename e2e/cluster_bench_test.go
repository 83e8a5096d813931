//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/e2e/internal/servers"
)

var (
	clusterMessages = flag.Int("cluster.messages", 2_000_000, "how many messages BenchmarkCluster copies")
	clusterRepeats  = flag.Int("cluster.repeats", 3, "how often BenchmarkCluster runs each case")
)

const clusterBenchPipeline = `
name: %[1]s
sources:
  in: {type: kafka, brokers: %[2]q, topics: source}
operators:
  parsed: {type: convert, inputs: [in], from: json}
  %[3]s
sinks:
  out: {type: kafka, inputs: [text], brokers: %[2]q, topic: %[1]s, delivery: exactly_once}
%[4]s
`

// BenchmarkCluster compares the CPU time of one worker, with the default slots, with that of a
// single process. Each is a whole run, from its start to its exit. The broker's time is not counted.
func BenchmarkCluster(b *testing.B) {
	const size, partitions, mostOverhead = 200, 8, 1.15
	k, _ := startKafka(b, servers.KafkaOptions{Properties: map[string]string{"log.segment.delete.delay.ms": "0"}})
	k.createTopic("source", partitions, nil)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range *clusterMessages {
		value := fmt.Appendf(nil, `{"id":%d,"account":%d,"trace":"%x%x","note":%*q}`, i, random.IntN(100_000), random.Uint64(), random.Uint64(), size-85, "")
		k.client.Produce(b.Context(), &kgo.Record{Topic: "source", Key: fmt.Append(nil, i), Value: value}, nil)
	}
	must(b, k.client.Flush(b.Context()))

	middles := map[string]string{
		"plain": "text: {type: convert, inputs: [parsed], to: json}",
		"keyed": "keyed: {type: key_by, inputs: [parsed], fields: [account]}\n  text: {type: convert, inputs: [keyed], to: json}",
	}
	modes := map[string]string{"single": "", "cluster": fmt.Sprintf("cluster: {brokers: %q}", k.addr)}
	costs := map[string][]float64{}
	for round := range *clusterRepeats {
		for _, kind := range []string{"plain", "keyed"} {
			for _, mode := range []string{"single", "cluster"} {
				name := kind + "-" + mode
				target := fmt.Sprint(name, round)
				k.createTopic(target, partitions, nil)
				p := newJob(b, clusterBenchPipeline, target, k.addr, middles[kind], modes[mode]).spawn(io.Discard, "run", "--once")
				peak := p.peakUntilExit()
				p.wantExit(0)
				if got := k.endOffsets(target); got < int64(*clusterMessages) {
					b.Fatalf("%s has copied %d messages", name, got)
				}
				cpu := p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
				costs[name] = append(costs[name], float64(cpu.Microseconds())/float64(*clusterMessages))
				b.Logf("%s: %s of CPU, %.0f MiB", name, cpu, peak)
				_, err := k.admin.DeleteTopic(b.Context(), target)
				must(b, err)
			}
		}
	}
	median := func(name string) float64 { return slices.Sorted(slices.Values(costs[name]))[*clusterRepeats/2] }
	for name := range costs {
		b.ReportMetric(median(name), name+"-cpu-µs/record")
	}
	overhead := median("plain-cluster") / median("plain-single")
	b.ReportMetric(overhead, "plain-cluster/single")
	b.ReportMetric(median("keyed-cluster")/median("keyed-single"), "keyed-cluster/single")
	if overhead > mostOverhead {
		b.Logf("without a shuffle a cluster takes %.2f times the CPU of one process; the target is %.2f", overhead, mostOverhead)
	}
}

// BenchmarkClusterFailover kills the active worker of the MongoDB to Elasticsearch example, on default settings.
func BenchmarkClusterFailover(b *testing.B) {
	const promised = 15 * time.Second
	k, _ := startKafka(b, servers.KafkaOptions{})
	d, search := startMongo(b, servers.MongoOptions{ReplicaSet: 1}), sharedSearch(b)
	took := clusterMainJob(b, k, d, search)
	if b.ReportMetric(took.Seconds(), "s/failover"); took > promised {
		b.Errorf("the index had caught up after %s; the target is %s", took, promised)
	}
}
