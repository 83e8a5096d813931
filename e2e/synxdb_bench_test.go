//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/e2e/internal/results"
	"streamctl/e2e/internal/servers"
)

// BenchmarkSynxDBAppend loads delimited rows into PostgreSQL, in turn with one bare COPY from
// memory and with streamctl from Kafka. streamctl has default settings, and is timed from its start to its exit.
func BenchmarkSynxDBAppend(b *testing.B) {
	const partitions, rounds = 4, 5
	rows, err := strconv.Atoi(cmp.Or(os.Getenv("STREAMCTL_BENCH_ROWS"), "1000000"))
	must(b, err)
	w := dialWarehouse(b, startPostgres(b), nil, "")
	k, _ := startKafka(b, servers.KafkaOptions{})
	k.createTopic("rows", partitions, nil)
	var text []byte
	for i := range rows {
		row := fmt.Appendf(nil, "%d|item %d|%s|%d.%02d|2026-05-%02d 09:30:12.481", i, i%9973, []string{"red", "green", "blue"}[i%3], i%1000, i%100, 1+i%28)
		text = append(append(text, row...), '\n')
		k.client.Produce(b.Context(), &kgo.Record{Topic: "rows", Value: row}, nil)
	}
	must(b, k.client.Flush(b.Context()))

	seconds := map[string][]float64{}
	var peak, cpu float64
	for round := range rounds + 1 {
		for _, who := range []string{"bare", "streamctl"} {
			w.exec("DROP TABLE IF EXISTS items, streamctl_job_db; CREATE TABLE items (id bigint, item text, colour text, price numeric(9, 2), added timestamp)")
			w.exec("CHECKPOINT")
			began := time.Now()
			if who == "bare" {
				_, err := w.conn.PgConn().CopyFrom(b.Context(), bytes.NewReader(text), "COPY items FROM STDIN (DELIMITER '|')")
				must(b, err)
			} else {
				p := newJob(b, strings.TrimPrefix(warehousePipeline, "\nparallelism: 1"), "5s", fmt.Sprintf("type: kafka, topics: rows, brokers: %q", k.addr), fromPipes, w.direct, "table: items").spawn(io.Discard, "run", "--once")
				peak, cpu = max(peak, p.peakUntilExit()), (p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()).Seconds()
			}
			if round > 0 { // The first round warms the servers up.
				seconds[who] = append(seconds[who], time.Since(began).Seconds())
			}
			w.want("SELECT count(*) FROM items", strconv.Itoa(rows))
		}
	}
	b.Logf("seconds per round: %.2f", seconds["bare"])
	b.Logf("and for streamctl: %.2f", seconds["streamctl"])
	b.ReportMetric(float64(rows)/results.MedianOf(seconds["streamctl"]), "rows/s")
	b.ReportMetric(results.MedianOf(seconds["streamctl"])/results.MedianOf(seconds["bare"]), "time/bare")
	b.ReportMetric(cpu, "cpu-s")
	b.ReportMetric(peak, "peak-MiB")
}

// BenchmarkSynxDBForeignKeys loads the changes of a parent and a child table, in turn with and without a foreign key
// between them. A tenth of the rows are updated, and as many deleted. The database checks a key in the same time
// however wide its row is, so narrow rows are the worst case.
func BenchmarkSynxDBForeignKeys(b *testing.B) {
	rows, err := strconv.Atoi(cmp.Or(os.Getenv("STREAMCTL_BENCH_ROWS"), "200000"))
	must(b, err)
	w, k := dialWarehouse(b, startPostgres(b), nil, ""), startKafkaStandIn(b)
	for _, notes := range []int{1, 12} {
		for _, topics := range [][]string{{"both"}, {"orders", "items"}} {
			b.Run(fmt.Sprintf("%d columns, %d topics", 3+notes, len(topics)), func(b *testing.B) {
				f := familyLoad{parents: rows / 2, notes: notes}
				for _, topic := range topics {
					f.topics = append(f.topics, fmt.Sprint(topic, notes))
					k.createTopic(fmt.Sprint(topic, notes), int32(len(topics)), nil)
				}
				k.send(f.messages()...)
				f.compare(b, w, k.addr)
			})
		}
	}
}

// familyLoad is orders with one item each. The orders go to the first topic, and the items to the last.
type familyLoad struct {
	parents, notes int
	topics         []string
}

func (f familyLoad) messages() (messages []*kgo.Record) {
	row := func(id, n int) string {
		text := fmt.Sprintf(`{"id":%d,"order_id":%[1]d,"n":%d`, id, n)
		for i := range f.notes {
			text += fmt.Sprintf(`,"note%d":"note %d"`, i, id*(i+1)%9973)
		}
		return text + "}"
	}
	topicOf := map[string]string{"orders": f.topics[0], "items": f.topics[len(f.topics)-1]}
	add := func(table string, id int, change string) {
		messages = append(messages, keyedMessage(topicOf[table], idKey(id), change))
	}
	for id := 1; id <= f.parents; id++ {
		for _, table := range []string{"orders", "items"} {
			if add(table, id, created(table, row(id, 1))); id%10 == 0 {
				add(table, id/2, updated(table, row(id/2, 2)))
			}
		}
		if gone := id/2 - 1; id%10 == 0 {
			add("items", gone, deleted("items", idKey(gone)))
			add("orders", gone, deleted("orders", idKey(gone)))
		}
	}
	return messages
}

func (f familyLoad) compare(b *testing.B, w warehouse, brokers string) {
	const rounds = 3
	columns := "n int"
	for i := range f.notes {
		columns += fmt.Sprintf(", note%d text", i)
	}
	source := fmt.Sprintf("type: kafka, topics: [%s], brokers: %q", strings.Join(f.topics, ", "), brokers)
	references := []string{"", "REFERENCES orders", "REFERENCES orders ON DELETE CASCADE"}
	seconds := make([][]float64, len(references))
	for range rounds {
		for i, reference := range references {
			w.exec(fmt.Sprintf(`DROP TABLE IF EXISTS items, orders, streamctl_job_db, streamctl_job_db_rejects; CREATE TABLE orders (id bigint PRIMARY KEY, order_id bigint, %s);
				CREATE TABLE items (id bigint PRIMARY KEY, order_id bigint %s, %[1]s); CREATE INDEX ON items (order_id)`, columns, reference))
			w.exec("CHECKPOINT")
			seconds[i] = append(seconds[i], newJob(b, warehousePipeline, "5s", source, fromDebezium, w.direct, "").timeOnce())
			w.want("SELECT count(*) FROM items JOIN orders USING (id)", strconv.Itoa(f.parents-f.parents/10))
		}
	}
	b.Logf("seconds per round without a key, with one, and with one that cascades: %.2f", seconds)
	b.ReportMetric(results.MedianOf(seconds[1])/results.MedianOf(seconds[0]), "time/plain")
	b.ReportMetric(results.MedianOf(seconds[2])/results.MedianOf(seconds[0]), "cascading-time/plain")
}

// peakUntilExit waits for the process to succeed, and returns its peak memory in MiB.
func (p *process) peakUntilExit() (peak float64) {
	for ticks := time.Tick(20 * time.Millisecond); p.running(); {
		select {
		case <-ticks:
			peak = max(peak, p.peakMiB())
		case <-p.exited:
		}
	}
	p.wantExit(0)
	return peak
}
