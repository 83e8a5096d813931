//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"streamctl/e2e/internal/results"
)

const benchCopying = `
sources:
  in: {type: file, paths: in.txt}
operators:
  rows: {type: convert, inputs: [in], %s}
sinks:
  out: {inputs: [rows], %s}
`

// timeOnce returns the seconds from a run's start to its exit.
func (j *job) timeOnce() float64 {
	began := time.Now()
	j.once()
	return time.Since(began).Seconds()
}

// BenchmarkTargetsAtStart measures what 1,000 tables or topics add to a run that has nothing to read, and so checks each twice.
func BenchmarkTargetsAtStart(b *testing.B) {
	const many, rounds = 1000, 5
	w, k := dialWarehouse(b, startPostgres(b), nil, ""), startKafkaStandIn(b)
	w.exec(fmt.Sprintf("DO $$ BEGIN FOR n IN 0..%d LOOP EXECUTE format('CREATE TABLE t%%s (id int)', n); END LOOP; END $$", many))
	for name, sink := range map[string]string{
		"tables": fmt.Sprintf("type: synxdb, url: %q", w.direct),
		"topics": fmt.Sprintf(`type: kafka, brokers: %q, topic: "{{table}}"`, k.addr),
	} {
		quickest := func(first, count int) float64 {
			l := loading{job: newJob(b, fmt.Sprintf("name: from%d", first)+benchCopying, "from: debezium", sink)}
			var lines []string
			for n := range count {
				lines = append(lines, created(fmt.Sprint("t", first+n), `{"id":1}`))
			}
			l.load(lines...)
			var seconds []float64
			for range rounds {
				seconds = append(seconds, l.timeOnce())
			}
			return slices.Min(seconds)
		}
		added := quickest(1, many) - quickest(0, 1)
		if b.ReportMetric(added, "s/"+name); added >= 1 {
			b.Errorf("%d %s add %.2f s to a start", many, name, added)
		}
	}
}

// BenchmarkTargetsRate loads a file into a table and a topic, in turn with the last release, which checks no target.
// The rows are narrow, so the ratio is an upper bound on the cost of all that is checked on their way.
func BenchmarkTargetsRate(b *testing.B) {
	const rows, rounds = 2_000_000, 9
	old := released(b)
	w, k := dialWarehouse(b, startPostgres(b), nil, ""), startKafkaStandIn(b)
	lines := make([]string, rows)
	for n := range lines {
		lines[n] = fmt.Sprintf("%d|item %d", n, n%9973)
	}
	text := strings.Join(lines, "\n")
	for name, sink := range map[string]string{
		"table": fmt.Sprintf("type: synxdb, url: %q, table: items", w.direct),
		"topic": fmt.Sprintf("type: kafka, brokers: %q, topic: items", k.addr),
	} {
		seconds := map[string][]float64{}
		for range rounds {
			for _, program := range []string{old, binary} {
				w.exec("DROP TABLE IF EXISTS items, streamctl_job_out; CREATE UNLOGGED TABLE items (id bigint, item text)")
				l := loading{job: newJob(b, benchCopying, fromPipes, sink)}
				l.binary = program
				l.add(text)
				seconds[program] = append(seconds[program], l.timeOnce())
			}
		}
		b.Logf("%s: seconds of the release %.3f, and today %.3f", name, seconds[old], seconds[binary])
		b.ReportMetric(results.MedianOf(seconds[old])/results.MedianOf(seconds[binary]), "share/"+name)
	}
}
