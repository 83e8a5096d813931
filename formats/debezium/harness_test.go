package debezium

import (
	"fmt"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/connectjson"
)

const unavailable = "__debezium_unavailable_value"

func defaults() *Config {
	return &Config{UnavailableValue: unavailable, Flavor: "auto", Tombstones: true, ServerName: "streamctl"}
}

func newReader(t testing.TB, c *Config) (*Reader, *enginetest.Monitor) {
	t.Helper()
	monitor := new(enginetest.Monitor)
	r, err := NewReader(c, connectjson.NullsKeepOptional, monitor)
	if err != nil {
		t.Fatal(err)
	}
	return r, monitor
}

func read(t testing.TB, messages ...engine.Record) *engine.Output {
	t.Helper()
	r, _ := newReader(t, defaults())
	return valuetest.Process(t, r, messages...)
}

func write(t testing.TB, c *Config, envelope bool, records ...engine.Record) *engine.Output {
	t.Helper()
	w, err := NewWriter(c, connectjson.NullsKeepOptional, connectjson.DecimalsBase64, envelope)
	if err != nil {
		t.Fatal(err)
	}
	return valuetest.Process(t, w, records...)
}

// only returns the one record of an output that has no rejects.
func only(t testing.TB, out *engine.Output) engine.Record {
	t.Helper()
	if len(out.Records) != 1 || len(out.Rejected) != 0 {
		t.Fatalf("got %d records and the rejects %v, want one record", len(out.Records), out.Rejected)
	}
	return out.Records[0]
}

// message returns a Kafka record. The empty text is null.
func message(key, event string) engine.Record {
	r := engine.Record{Origin: engine.Origin{Source: "in", Topic: "orders", Split: "orders/0"}}
	if key != "" {
		r.Key = value.Raw(key)
	}
	if event != "" {
		r.Value = value.Raw(event)
	}
	return r
}

// rowEvent returns a bare event of the PostgreSQL connector.
func rowEvent(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":1000,"db":"shop","schema":"public","table":"orders"},"op":%q,"ts_ms":2000}`, before, after, op)
}

// documentEvent returns a bare event of the MongoDB connector. The empty document is null.
func documentEvent(op, before, after string) string {
	quote := func(document string) string {
		if document == "" {
			return "null"
		}
		return valuetest.Text(value.String(document))
	}
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"mongodb","ts_ms":1000,"db":"shop","collection":"carts"},"op":%q}`, quote(before), quote(after), op)
}

// withSchema wraps an event whose rows have the given fields.
func withSchema(event string, fields ...string) string {
	row := `{"type":"struct","optional":true,"fields":[` + strings.Join(fields, ",") + `],"field":`
	return `{"schema":{"type":"struct","fields":[` + row + `"before"},` + row + `"after"}]},"payload":` + event + `}`
}

const (
	idField    = `{"type":"int32","field":"id"}`
	priceField = `{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"},"field":"price"}`
	stateField = `{"type":"string","optional":true,"default":"new","field":"state"}`
	bodyField  = `{"type":"string","field":"body"}`
	typedKey   = `{"schema":{"type":"struct","fields":[` + idField + `]},"payload":{"id":1}}`
)
