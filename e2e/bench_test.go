//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"streamctl/e2e/internal/servers"
)

var benchDocuments = flag.Int("bench.documents", 50_000, "how many documents BenchmarkMainJob copies")

// BenchmarkMainJob runs the example pipeline as it is shipped: a first copy, a
// backlog of inserts, updates and deletes, and then single writes to one shard.
func BenchmarkMainJob(b *testing.B) {
	d := startMongo(b, servers.MongoOptions{Shards: []int{1, 1}})
	search, err := servers.StartSearch(b.Context(), servers.SearchOptions{})
	requireStarted(b, err)
	b.Cleanup(func() { must(b, search.Stop()) })
	example, err := os.ReadFile("../pipelines/oplog-to-es.yaml")
	must(b, err)
	j := newJob(b, "%s", example)
	j.env = []string{"MONGODB_URI=" + d.URI, "ELASTICSEARCH_URL=" + search.URL}

	// measure runs the job until the index has so many documents that match.
	measure := func(name string, changes int, query string, want int) {
		began := time.Now()
		p := j.spawn(io.Discard, "run")
		p.await(func() error { return countIs(b, search, query, want) })
		b.ReportMetric(float64(changes)/time.Since(began).Seconds(), name+"-changes/s")
		b.ReportMetric(p.peakMiB(), name+"-peak-MiB")
		p.drain()
		cpu := p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
		b.ReportMetric(float64(cpu.Microseconds())/float64(changes), name+"-cpu-µs/change")
	}
	const padding = 560
	n := *benchDocuments
	d.spread("shop.orders")
	d.fill("shop.orders", 0, n, padding)
	measure("copy", n, "*", n)

	d.fill("shop.orders", n, n*16/10, padding)
	d.remove("shop.orders", fmt.Sprintf(`{"_id": {"$lt": %d}}`, n/10))
	_, err = d.collection("shop.orders").UpdateMany(b.Context(), ejson(`{"_id": {"$lt": %d}}`, n*4/10), ejson(`{"$set": {"done": true}}`))
	must(b, err)
	measure("backlog", n, "done:true", n*3/10)
	must(b, countIs(b, search, "*", n*15/10))

	p := j.start()
	var delays []time.Duration
	for i := range 200 {
		d.update("shop.orders", fmt.Sprintf(`{"_id": %d, "k": 0}`, n/200*200), fmt.Sprintf(`{"$set": {"n": %d}}`, i))
		acknowledged := time.Now()
		for strings.Count(p.stdout.String(), "\n") <= i && p.running() {
			time.Sleep(time.Millisecond)
		}
		delays = append(delays, time.Since(acknowledged))
	}
	p.drain()
	slices.Sort(delays)
	b.ReportMetric(float64(delays[len(delays)/2].Milliseconds()), "idle-shard-p50-ms")
	b.ReportMetric(float64(delays[len(delays)*99/100].Milliseconds()), "idle-shard-p99-ms")
}

func countIs(t testing.TB, search *servers.Search, query string, want int) error {
	_, reply, err := search.Do(t.Context(), http.MethodGet, "/shop.orders/_count?q="+query, "")
	if err == nil && !strings.HasPrefix(string(reply), fmt.Sprintf(`{"count":%d,`, want)) {
		err = fmt.Errorf("the index answers %s, want a count of %d", reply, want)
	}
	return err
}

// peakMiB returns the most memory that the process has had resident, or zero once it has ended. It needs Linux.
func (p *process) peakMiB() float64 {
	status, err := os.ReadFile(filepath.Join("/proc", fmt.Sprint(p.cmd.Process.Pid), "status"))
	_, rest, found := strings.Cut(string(status), "VmHWM:")
	if err != nil || !found {
		return 0
	}
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	must(p.t, err)
	return kib / 1024
}
