//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"streamctl/connectors/marklogic/marklogictest"
)

const marklogicSource = `
checkpoint: {interval: 20ms}
sources:
  orders: {type: marklogic, url: %q, username: reader, password: example, poll_interval: 5ms, dsl: "op.fromView('shop', 'orders')", %s}
`

const marklogicPrinting = marklogicSource + `
sinks:
  console: {type: print, inputs: [orders]}
`

func marklogicOrders(server *marklogictest.Server) *marklogictest.View {
	return server.CreateView("shop", "orders",
		marklogictest.Column{Name: "id", Type: "long"},
		marklogictest.Column{Name: "customer", Type: "string"},
		marklogictest.Column{Name: "total", Type: "decimal"},
		marklogictest.Column{Name: "updated_at", Type: "dateTime"})
}

// marklogicOrder returns a row that was updated so many seconds into a day.
func marklogicOrder(id, second int) marklogictest.Row {
	at := time.Date(2024, 3, 1, 0, 0, second, 0, time.FixedZone("", 3600))
	return marklogictest.Row{strconv.Itoa(id), `O'Hara, "Café" <1>`, "1234567890.123456789", at.Format(time.RFC3339)}
}

func marklogicBroker(t *testing.T) broker {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(cluster.Close)
	return dialBroker(t, cluster.ListenAddrs()[0])
}

// marklogicWantEachOnce checks that a topic has one message for each id from 1 to last.
func marklogicWantEachOnce(t *testing.T, b broker, topic string, last int) {
	t.Helper()
	messages, counts := b.committed(topic), map[string]int{}
	for _, m := range messages {
		counts[string(m.Key)]++
	}
	for id := 1; id <= last; id++ {
		if n := counts[strconv.Itoa(id)]; n != 1 {
			t.Fatalf("%s has row %d %d times", topic, id, n)
		}
	}
	if len(messages) != last {
		t.Fatalf("%s has %d messages for %d rows", topic, len(messages), last)
	}
}

func TestMarkLogicExactlyOnce(t *testing.T) {
	t.Parallel()
	for seed, keys := range []string{
		"output_format: json, constraint: {column: updated_at, state_uri: /state.json}",
		"output_format: csv, constraint: {column: updated_at, tiebreak: id}",
	} {
		t.Run(keys, func(t *testing.T) {
			random, faults := rand.New(rand.NewPCG(uint64(seed), 1)), rand.New(rand.NewPCG(uint64(seed), 2))
			server := marklogictest.StartForTest(t, marklogictest.Options{Seed: uint64(seed), MaxChunk: 500, NonceUses: 20})
			orders, b := marklogicOrders(server), marklogicBroker(t)
			var cuts atomic.Int64
			server.InjectFunc(func(r marklogictest.Request) marklogictest.Fault {
				if r.Endpoint != marklogictest.Rows || faults.IntN(4) > 0 {
					return marklogictest.Fault{}
				}
				cuts.Add(1)
				kinds := []marklogictest.FaultKind{marklogictest.CutMidRow, marklogictest.CutAtRow}
				return marklogictest.Fault{Kind: kinds[faults.IntN(len(kinds))], AfterRows: faults.IntN(12)}
			})
			b.createTopic("orders", 2, nil)
			j := newJob(t, marklogicSource+"sinks:\n  topic: {type: kafka, inputs: [orders], brokers: %q, topic: orders, delivery: exactly_once}",
				server.URL, "key_column: id, row_limit: 7, "+keys, b.addr)

			const kills = 8
			last, second := 0, 0
			for range kills {
				p, goal := j.start(), b.endOffsets("orders")+10+random.Int64N(60)
				p.await(func() error {
					for range random.IntN(12) {
						last, second = last+1, second+random.IntN(6)/5
						orders.Insert(marklogicOrder(last, second))
					}
					if b.endOffsets("orders") < goal {
						return fmt.Errorf("fewer than %d messages are published", goal)
					}
					return nil
				})
				p.kill()
			}
			j.once()
			marklogicWantEachOnce(t, b, "orders", last)
			t.Logf("%d rows with %d values, %d cuts, %d kills", last, second+1, cuts.Load(), kills)
		})
	}
}

func TestMarkLogicExampleGoesOnFromItsStateDocument(t *testing.T) {
	t.Parallel()
	server, b := marklogictest.StartForTest(t, marklogictest.Options{}), marklogicBroker(t)
	orders := marklogicOrders(server)
	example, err := os.ReadFile("../pipelines/marklogic-to-kafka.yaml")
	must(t, err)
	withoutCheckpoint := func() *job {
		j := newJob(t, "%s", example)
		j.env = []string{"MARKLOGIC_URL=" + server.URL, "KAFKA_BROKER=" + b.addr}
		return j
	}
	orders.Insert(marklogicOrder(1, 0), marklogicOrder(2, 1))
	if rehearsed := withoutCheckpoint().once("--print"); len(rehearsed) != 2 {
		t.Fatalf("a rehearsal printed %d rows", len(rehearsed))
	}
	withoutCheckpoint().once()
	orders.Insert(marklogicOrder(3, 1), marklogicOrder(4, 2))
	j := withoutCheckpoint()
	j.wantRefusal("", "could be repeated", "--accept-gap topic")
	j.once("--accept-gap", "topic")
	marklogicWantEachOnce(t, b, "marklogic-orders", 4)
}

func TestMarkLogicRowsThroughConvert(t *testing.T) {
	t.Parallel()
	server := marklogictest.StartForTest(t, marklogictest.Options{})
	marklogicOrders(server).Insert(marklogicOrder(1, 0))
	for _, keys := range []string{
		"output_format: json", "output_format: json, include_column_types: true",
		"output_format: xml", "output_format: xml, include_column_types: true", "output_format: csv",
	} {
		records := newJob(t, marklogicSource+`
operators:
  rows: {type: convert, inputs: [orders], from: marklogic, short_names: true}
sinks:
  console: {type: print, inputs: [rows]}
`, server.URL, "key_column: id, "+keys).once()
		if len(records) != 1 {
			t.Fatalf("%s: got %d records", keys, len(records))
		}
		var row struct {
			ID, Total json.Number
			Customer  string
		}
		must(t, json.Unmarshal(records[0].Value, &row))
		if want := marklogicOrder(1, 0); string(records[0].Key) != `"1"` || row.ID != "1" || row.Customer != want[1] || row.Total.String() != want[2] {
			t.Errorf("%s: got the key %s and the row %s", keys, records[0].Key, records[0].Value)
		}
	}
}

func TestMarkLogicQueryErrors(t *testing.T) {
	t.Parallel()
	server := marklogictest.StartForTest(t, marklogictest.Options{})
	j := newJob(t, marklogicPrinting, server.URL, "")
	j.wantFailure("orders", "SQL-TABLENOTFOUND")
	j.spawn(nil, "validate", "--connect").wantExit(1)

	j.rewrite(marklogicPrinting, server.URL, "on_error: retry, constraint: {column: id}")
	p := j.start("--http", "127.0.0.1:0")
	monitor := regexp.MustCompile(`dashboard and metrics.*?(http://127\.0\.0\.1:\d+)`).FindStringSubmatch(p.stderr.String())
	if monitor == nil {
		t.Fatal("the log does not say where health is served")
	}
	awaitReadiness := func(status int, text string) {
		p.await(func() (err error) {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, monitor[1]+"/readyz", nil)
			must(t, err)
			response, err := http.DefaultClient.Do(request)
			must(t, err)
			reply, err := io.ReadAll(response.Body)
			must(t, errors.Join(err, response.Body.Close()))
			if response.StatusCode != status || !strings.Contains(string(reply), text) {
				return fmt.Errorf("/readyz answers %s: %s", response.Status, reply)
			}
			return nil
		})
	}
	awaitReadiness(http.StatusServiceUnavailable, "orders")
	p.awaitLog("SQL-TABLENOTFOUND")
	marklogicOrders(server).Insert(marklogicOrder(1, 0))
	p.awaitRecords(1)
	awaitReadiness(http.StatusOK, "")
	p.drain()
	j.spawn(nil, "validate", "--connect").wantExit(0)
}

func TestMarkLogicStopsWhileItWaitsForTheStateDocument(t *testing.T) {
	t.Parallel()
	server := marklogictest.StartForTest(t, marklogictest.Options{})
	server.InjectFunc(func(marklogictest.Request) marklogictest.Fault {
		return marklogictest.Fault{Kind: marklogictest.Refuse, Code: "XDMP-FORESTERR", Message: "no forest"}
	})
	p := newJob(t, marklogicPrinting, server.URL, "on_error: retry, constraint: {column: id, state_uri: /state.json}").spawn(nil, "run")
	p.awaitLog("XDMP-FORESTERR")
	p.drain()
}

var marklogicBenchRows = flag.Int("bench.rows", 1_000_000, "how many rows BenchmarkMarkLogicResponse reads")

// marklogicLineCounter counts printed records.
type marklogicLineCounter struct{ lines atomic.Int64 }

func (c *marklogicLineCounter) Write(p []byte) (int, error) {
	c.lines.Add(int64(strings.Count(string(p), "\n")))
	return len(p), nil
}

// BenchmarkMarkLogicResponse reads one large response in each format, which must take less than 100 MiB.
func BenchmarkMarkLogicResponse(b *testing.B) {
	server, rows := marklogictest.StartForTest(b, marklogictest.Options{}), *marklogicBenchRows
	marklogicOrders(server).Generate(rows, func(i int) marklogictest.Row { return marklogicOrder(i, i) })
	for _, format := range []string{"json", "xml", "csv"} {
		b.Run(format, func(b *testing.B) {
			j := newJob(b, strings.NewReplacer("20ms", "5s", "5ms", "1h").Replace(marklogicPrinting),
				server.URL, "key_column: id, constraint: {column: id}, output_format: "+format)
			var output marklogicLineCounter
			p := j.spawn(&output, "run")
			for output.lines.Load() < int64(rows) {
				seen := output.lines.Load()
				p.await(func() error {
					if output.lines.Load() == seen {
						return fmt.Errorf("only %d rows are printed", seen)
					}
					return nil
				})
			}
			p.awaitLog(fmt.Sprintf("rows=%d ", rows))
			peak := p.peakMiB()
			p.drain()
			cpu := p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(float64(cpu.Microseconds())/float64(rows), "cpu-µs/row")
			if peak >= 100 {
				b.Errorf("%d rows took %.0f MiB", rows, peak)
			}
		})
	}
}
