package convert_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/operators/convert"
)

const nullableRow = `{"type":"struct","fields":[{"type":"int32","optional":true,"default":7,"field":"n"}],"optional":false}`

func TestNullKeys(t *testing.T) {
	message := raw(`{"schema":` + nullableRow + `,"payload":{"n":null}}`)
	event := raw(`{"schema":{"type":"struct","fields":[` + strings.TrimSuffix(nullableRow, "}") + `,"field":"after"}]},"payload":{"op":"c","source":{"table":"t"},"after":{"n":null}}}`)
	kept := valuetest.Process(t, open(t, `{from: connect_json, read_nulls: keep}`, nil), message...).Records
	const reads, writes = `from: connect_json, to: json`, `to: connect_json, write_envelope: false`
	for _, c := range []struct {
		config string
		in     []engine.Record
		want   string
	}{
		{reads, message, "null"},
		{reads + `, read_nulls: default`, message, "7"},
		{reads + `, replace.null.with.default: true`, message, "7"},
		{reads + `, replace.null.with.default: false`, message, "null"},
		{writes, kept, "null"},
		{writes + `, write_nulls: default`, kept, "7"},
		{writes + `, write_nulls: keep`, kept, "null"},
		{writes + `, serialize.accept.optional.null: true`, kept, "null"},
		{writes + `, serialize.accept.optional.null: false`, kept, "7"},
		{writes + `, replace.null.with.default: false`, kept, "null"},
		{writes + `, replace.null.with.default: true`, kept, "7"},
		{writes + `, from: connect_json, serialize.accept.optional.null: true`, message, "null"},
		{`to: json`, kept, "null"},
		{`from: debezium, to: json`, event, "null"},
		{`from: debezium, to: json, read_nulls: default`, event, "7"},
	} {
		out := valuetest.Process(t, open(t, "{"+c.config+"}", nil), c.in...)
		if len(out.Records) != 1 || out.Records[0].Value != value.Raw(`{"n":`+c.want+`}`) {
			t.Errorf("%s: got %+v, want %s", c.config, out, c.want)
		}
	}
}

func TestSchemasTravelWithStructure(t *testing.T) {
	message := value.Raw(`{"schema":` + nullableRow + `,"payload":{"n":1}}`)
	read := valuetest.Process(t, open(t, `{from: connect_json, key_from: connect_json}`, nil), engine.Record{Key: message, Value: message}).Records[0]
	if read.Schema.Field("n") == nil || read.KeySchema.Field("n") == nil {
		t.Errorf("read %+v", read)
	}
	written := valuetest.Process(t, open(t, `{to: connect_json}`, nil), read).Records[0]
	if written.Value != message || written.Schema != nil || written.Key != read.Key || written.KeySchema != read.KeySchema {
		t.Errorf("wrote %+v", written)
	}
}

func TestWhatIsNoRow(t *testing.T) {
	records := valuetest.Records("update 1 [2] [3]\npatch 1 []\nddl - {}\ntruncate")
	valuetest.WantOutput(t, valuetest.Process(t, open(t, `to: json`, nil), records...), `
		update 1 "[2]" "[3]"
		patch 1 "[]"
		ddl - "{}"
		truncate`)
	written := valuetest.Process(t, open(t, `to: delimited`, nil), records...)
	valuetest.WantOutput(t, written, `
		update 1 "2" [3]
		truncate
		rejected: materialize
		rejected: no row`)
	valuetest.WantOutput(t, valuetest.Process(t, open(t, `from: json`, nil), written.Records[0]), `update 1 2 [3]`)
}

func TestDebeziumBesideOtherFormats(t *testing.T) {
	events := valuetest.Process(t, open(t, `{from: delimited, columns: [id, item], key_from: json, to: debezium}`, nil),
		engine.Record{Table: engine.Table{Name: "t"}, Key: value.Raw(`{"id":"1"}`), Value: value.Raw("1,lamp")}).Records
	valuetest.WantOutput(t, valuetest.Process(t, open(t, `{from: debezium, to: xml, xml_root: r, key_to: json}`, nil), events...),
		`insert "{\"id\":\"1\"}" "<r><id>1</id><item>lamp</item></r>"`)

	p := open(t, `{from: debezium, to: delimited, columns: [id]}`, nil)
	if out := valuetest.Process(t, p, events...); len(out.Records) != 0 || len(out.Rejected) != 1 || out.Rejected[0].Record.Value != events[0].Value {
		t.Errorf("the message is not rejected as it came: %+v", out)
	}
	keeper, ok := p.(engine.SplitProcessor)
	if !ok {
		t.Fatal("what the reader knows of its splits would miss the checkpoint")
	}
	if splits, err := keeper.Snapshot(); len(splits) != 1 || err != nil {
		t.Errorf("got %v, %v", splits, err)
	}
}

const framed = "\x00\x00\x00\x00\x01\x02"

func TestFramedMessageGivenToJSON(t *testing.T) {
	for _, format := range []string{"json", "extended_json", "mongodb_oplog", "connect_json", "debezium"} {
		valuetest.WantOutput(t, valuetest.Process(t, open(t, "from: "+format, enginetest.NewState(t)), raw(framed)...), `rejected: Schema Registry`)
	}
}

func TestFaultsOfTheRegistryRejectNothing(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer registry.Close()
	config := fmt.Sprintf(`{from: avro, to: json, registry: {url: %q}}`, registry.URL)
	var out engine.Output
	if err := open(t, config, nil).Process(raw(framed), &out); err == nil || len(out.Rejected) > 0 {
		t.Errorf("a refused login gave %v and %v", err, out.Rejected)
	}

	ctx, stop := context.WithCancel(t.Context())
	p, err := configtest.Node(t, convert.Operator, config).Open(ctx, enginetest.Task(t), nil)
	if stop(); err != nil {
		t.Fatal(err)
	}
	if err := p.Process(raw(framed), &out); !errors.Is(err, context.Canceled) || len(out.Rejected) > 0 {
		t.Errorf("a stop gave %v and %v", err, out.Rejected)
	}
}
