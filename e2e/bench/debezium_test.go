//go:build e2e

package bench

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"streamctl/e2e/internal/results"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/operators/convert"
)

func structOf(name string, fields ...string) string {
	for i, field := range fields {
		if column, kind, simple := strings.Cut(field, " "); simple && field[0] != '{' {
			fields[i] = fmt.Sprintf(`{"type":%q,"optional":true,"field":%q}`, kind, column)
		}
	}
	return fmt.Sprintf(`{"type":"struct","fields":[%s],"optional":true,"name":"shop.public.orders","field":%q}`, strings.Join(fields, ","), name)
}

func rowSchema(name string) string {
	return structOf(name, "id int64", "customer_id int32", "status string", "email string", "quantity int32", "paid boolean", "note string",
		`{"type":"bytes","optional":true,"name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"2"},"field":"total"}`,
		`{"type":"int64","optional":true,"name":"io.debezium.time.MicroTimestamp","version":1,"field":"created"}`)
}

var (
	keySchema   = structOf("", "id int64")
	eventSchema = structOf("", rowSchema("before"), rowSchema("after"),
		structOf("source", "version string", "connector string", "name string", "ts_ms int64", "snapshot string", "db string", "sequence string",
			"ts_us int64", "ts_ns int64", "schema string", "table string", "txId int64", "lsn int64", "xmin int64"),
		structOf("transaction", "id string", "total_order int64", "data_collection_order int64"), "op string", "ts_ms int64", "ts_us int64", "ts_ns int64")
)

// event returns an update as Debezium's PostgreSQL connector writes one.
func event(n int, envelope bool) (key, message string) {
	at, lsn := 1_780_000_000_000+n*7, 40_000_000+n*112
	key = fmt.Sprintf(`{"id":%d}`, n)
	message = fmt.Sprintf(`{"before":null,"after":{"id":%d,"customer_id":%d,"status":%q,"email":"customer%[2]d@example.com","quantity":%[4]d,"paid":%[5]t,`+
		`"note":"Leave parcel %[1]d with the neighbours if nobody is in","total":"BNI=","created":%[6]d000},`+
		`"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":%[6]d,"snapshot":"false","db":"shop","sequence":"[\"%[7]d\",\"%[7]d\"]",`+
		`"ts_us":%[6]d123,"ts_ns":%[6]d123000,"schema":"public","table":"orders","txId":%[1]d,"lsn":%[7]d,"xmin":null},`+
		`"transaction":null,"op":"u","ts_ms":%[6]d,"ts_us":%[6]d456,"ts_ns":%[6]d456789}`,
		n, n*7919%100_000, []string{"new", "paid", "shipped"}[n%3], n%12, n%2 == 0, at, lsn)
	if envelope {
		return `{"schema":` + keySchema + `,"payload":` + key + `}`, `{"schema":` + eventSchema + `,"payload":` + message + `}`
	}
	return key, message
}

func events(count int, envelope bool) []engine.Record {
	records := make([]engine.Record, count)
	for n := range records {
		key, message := event(n, envelope)
		records[n] = engine.Record{Key: value.Raw(key), Value: value.Raw(message)}
	}
	return records
}

// BenchmarkDebezium decodes each message's key and value, on one goroutine.
func BenchmarkDebezium(b *testing.B) {
	const distinct = 500
	for i, c := range []struct {
		name     string
		envelope bool
		passes   int
	}{{"no schema", false, 100}, {"with schema", true, 30}} {
		b.Run(c.name, func(b *testing.B) {
			batch, texts := events(distinct, c.envelope), make([][2][]byte, distinct)
			for i, r := range batch {
				texts[i] = [2][]byte{[]byte(r.Key.Payload()), []byte(r.Value.Payload())}
			}
			decoder, err := configtest.Node(b, convert.Operator, "from: debezium").Open(b.Context(), enginetest.Task(b), nil)
			must(b, err)
			ours := func() {
				var out engine.Output
				for range c.passes {
					out.Records = out.Records[:0]
					if must(b, decoder.Process(batch, &out)); len(out.Records) != distinct || out.Records[7].Value.Get("id").Int() != 7 {
						b.Fatal(out.Rejected)
					}
				}
			}
			theirs := func() {
				for i := range c.passes * distinct {
					for _, text := range texts[i%distinct] {
						var decoded map[string]any
						if err := json.Unmarshal(text, &decoded); err != nil {
							b.Fatal(err)
						}
					}
				}
			}
			costs := alternate(b, ours, theirs)
			publish(b, results.Workload{
				Title: "Debezium decoding, " + c.name, Order: 110 + i,
				Description: fmt.Sprintf("One goroutine decodes the keys and values of PostgreSQL updates with nine columns, %d bytes each.", len(texts[distinct/2][0])+len(texts[distinct/2][1])),
				Contenders: []results.Contender{
					{Name: "streamctl", Settings: "`convert` with `from: debezium`", Runs: runsOf(c.passes*distinct, costs[0])},
					{Name: "encoding/json", Settings: "into a `map[string]any`", Runs: runsOf(c.passes*distinct, costs[1])},
				},
				Targets: []results.Goal{{Measure: results.Rate, Peer: "encoding/json", Times: 5}},
			})
		})
	}
}
