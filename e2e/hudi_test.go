//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"streamctl/connectors/hudi"
	"streamctl/connectors/hudi/huditest"
	"streamctl/e2e/internal/hudiread"
	"streamctl/e2e/internal/servers"
	"streamctl/engine"
)

func readHudi(t *testing.T, env []string, paths ...string) []hudiread.Table {
	t.Helper()
	var queries []hudiread.Query
	for _, path := range paths {
		queries = append(queries, hudiread.Query{Path: path})
	}
	tables, err := hudiread.Rust(t.Context(), env, queries...)
	requireStarted(t, err)
	for _, table := range tables {
		must(t, table.Err)
	}
	return tables
}

// hudiKillPipeline has a table of the latest rows, which move between partitions, and one that is appended to, which would show a repeat.
const hudiKillPipeline = `
parallelism: 4
checkpoint: {interval: 30ms}
sources:
  orders: {type: generate, count: 6000, keys: 200, rate: %[1]d}
  events: {type: generate, count: 6000, keys: 6000, rate: %[1]d}
operators:
  by_id: {type: key_by, inputs: [orders]}
  spread: {type: key_by, inputs: [events]}
sinks:
  latest: {type: hudi, inputs: [by_id], path: %[2]q, partition_by: status, buckets: 1, commit_interval: 50ms, compact_after: 2, retain_commits: 1}
  history: {type: hudi, inputs: [spread], path: %[3]q, operation: append, table_type: copy_on_write, commit_interval: 50ms, retain_commits: 1}
`

func hudiKills(t *testing.T, env []string, place func(table string) string) {
	model := func(keys int) []string {
		rows := map[string]string{}
		for _, r := range newJob(t, "sources: {in: {type: generate, count: 6000, keys: %d}}\nsinks: {out: {type: print, inputs: [in]}}", keys).once() {
			if delete(rows, string(r.Key)); r.Op != "delete" {
				rows[string(r.Key)] = string(r.Value)
			}
		}
		return slices.Sorted(maps.Values(rows))
	}

	j := newJob(t, hudiKillPipeline, 1500, place("latest"), place("history"))
	j.env = env
	random := rand.New(rand.NewPCG(3, 4))
	for range 8 {
		p := j.start()
		time.Sleep(time.Duration(random.IntN(450)) * time.Millisecond)
		p.kill()
	}
	j.rewrite(hudiKillPipeline, 1_000_000, place("latest"), place("history"))
	j.once()

	tables := readHudi(t, env, place("latest"), place("history"))
	for i, want := range [][]string{model(200), model(6000)} {
		var got []string
		for _, row := range tables[i].Rows {
			got = append(got, fmt.Sprintf(`{"id":%s,"status":%s,"amount":%s,"seq":%s}`, row["id"], row["status"], row["amount"], row["seq"]))
		}
		slices.Sort(got)
		huditest.Want(t, got, want...)
	}
}

func TestHudiKilledOnDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	hudiKills(t, nil, func(table string) string { return dir + "/" + table })
}

func TestHudiOnS3(t *testing.T) {
	t.Parallel()
	s3 := sharedS3(t)
	t.Run("killed", func(t *testing.T) { hudiKills(t, s3.Env(), s3.URL) })
	t.Run("crash at every write", func(t *testing.T) {
		batches, table := huditest.Changes(4, 6, 8, true), huditest.Open(t, openBucket(t, s3, "crashed"))
		j := huditest.NewJob(t, hudi.Sink, fmt.Sprintf("path: %q\nbuckets: 1\npartition_by: city\nretain_commits: 1\ncompact_after: 2", s3.URL("crashed")))
		j.CrashAtEveryWrite(batches, func(visible [][]engine.Record) { huditest.WantCommitted(t, table.Rows(huditest.Columns...), visible) })
		huditest.Want(t, hudiLines(readHudi(t, s3.Env(), s3.URL("crashed"))[0], huditest.Columns...), huditest.Model(batches)...)
	})
}

func hudiExample(t *testing.T, name string, env ...string) *job {
	example, err := os.ReadFile("../pipelines/" + name)
	must(t, err)
	j := newJob(t, "%s", example)
	j.env = env
	return j
}

// Without its checkpoint, the job goes on from the offsets in the table, as it does after the Connect sink.
func TestHudiKafkaExample(t *testing.T) {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(fake.Close)
	b := dialBroker(t, fake.ListenAddrs()[0])
	b.createTopic("orders", 2, nil)
	j := hudiExample(t, "kafka-to-hudi.yaml", "KAFKA_BROKER="+b.addr)
	b.produce("orders", `{"id":1}`, `{"id":"two"}`, `{"id":3}`)
	j.once()
	must(t, os.RemoveAll(j.path(".streamctl")))
	b.produce("orders", `{"id":4,"tags":["a"]}`)
	j.once()
	huditest.Want(t, hudiLines(readHudi(t, nil, j.path("lake/orders"))[0], "id", "tags"), "1|null", "3|null", `4|["a"]`)
	if rejected := j.read("kafka-to-hudi.rejected.jsonl"); strings.Count(rejected, "\n") != 1 || !strings.Contains(rejected, "the column is long") {
		t.Errorf("rejected %s", rejected)
	}
}

func TestHudiMongoExample(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{ReplicaSet: 1})
	j := hudiExample(t, "oplog-to-hudi.yaml", "MONGODB_URI="+d.URI)
	d.insert("shop.orders", `{"_id": 1, "total": 5}`)
	d.insert("shop.orders", `{"_id": 2, "total": 6}`)
	d.insert("shop.people", `{"_id": {"$oid": "0123456789abcdef01234567"}, "home": {"city": "Oslo"}}`)
	j.once()
	d.update("shop.orders", `{"_id": 1}`, `{"$set": {"paid": true}}`)
	d.remove("shop.orders", `{"_id": 2}`)
	j.once()
	tables := readHudi(t, nil, j.path("lake/shop/orders"), j.path("lake/shop/people"))
	huditest.Want(t, hudiLines(tables[0], "_id", "total", "paid"), "1|5|true")
	huditest.Want(t, hudiLines(tables[1], "_id", "home"), `0123456789abcdef01234567|{"city":"Oslo"}`)
}

var benchHudiRows = flag.Int("bench.hudi-rows", 5_000_000, "how many changes each commit of BenchmarkHudiMemory holds")

// BenchmarkHudiMemory makes one large commit, and for upserts a second that moves most rows to another partition and is compacted.
func BenchmarkHudiMemory(b *testing.B) {
	for _, c := range []struct {
		name, keys string
		commits    int
	}{{"append", "operation: append", 1}, {"upsert", "compact_after: 2", 2}} {
		b.Run(c.name, func(b *testing.B) {
			j := newJob(b, "sources: {orders: {type: generate, keys: %d}}\nsinks: {lake: {type: hudi, inputs: [orders], path: orders, partition_by: status, commit_interval: 24h, %s}}",
				*benchHudiRows, c.keys)
			var peak float64
			var cpu time.Duration
			for range c.commits {
				p := j.spawn(nil, "run", "--once")
				for ; p.running(); time.Sleep(10 * time.Millisecond) {
					peak = max(peak, p.peakMiB())
				}
				p.wantExit(0)
				cpu += p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(float64(cpu.Microseconds())/float64(c.commits**benchHudiRows), "cpu-µs/change")
		})
	}
}
