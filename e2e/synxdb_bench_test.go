//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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
	median := func(who string) float64 { return slices.Sorted(slices.Values(seconds[who]))[rounds/2] }
	b.ReportMetric(float64(rows)/median("streamctl"), "rows/s")
	b.ReportMetric(median("streamctl")/median("bare"), "time/bare")
	b.ReportMetric(cpu, "cpu-s")
	b.ReportMetric(peak, "peak-MiB")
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
