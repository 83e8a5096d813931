package convert_test

import (
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

// The messages have no Kafka key, so a table sink must find all that it needs in the rows.
func TestMessagesBecomeRowsForATable(t *testing.T) {
	const source = `"source":{"connector":"postgresql","db":"shop","schema":"public","table":"item"}`
	item := engine.Table{DB: "shop", Schema: "public", Name: "item"}
	for _, c := range []struct {
		config, message, want string
		table                 engine.Table
	}{
		{`{from: delimited, delimiter: "|"}`, `17|lamp|red`, `append - ["17","lamp","red"]`, engine.Table{}},
		{`{from: delimited, delimiter: "|"}`, `\N||\.`, `append - ["\\N","","\\."]`, engine.Table{}},
		{`from: json`, `{"id":"7","item":"lamp","city":"oslo"}`, `append - {"id":"7","item":"lamp","city":"oslo"}`, engine.Table{}},
		{`from: debezium`, `{"payload":{"op":"c","before":null,"after":{"id":1,"v":"a"},` + source + `}}`, `insert - {"id":1,"v":"a"}`, item},
		{`from: debezium`, `{"payload":{"op":"u","before":null,"after":{"id":1,"v":null},` + source + `}}`, `update - {"id":1,"v":null}`, item},
		{`from: debezium`, `{"payload":{"op":"d","before":{"id":1,"v":null},"after":null,` + source + `}}`, `delete - - {"id":1,"v":null}`, item},
		{`from: debezium`, `{"payload":{"op":"c","after":{"id":1},"source":{"schema":"s","table":"t"}}}`, `insert - {"id":1}`, engine.Table{Schema: "s", Name: "t"}},
		{`from: synx_cdc`, `{"_source_schema":"S","_source_table":"T","_optype":"DELETE","key":{"ID":"3"}}`, `delete - - {"ID":"3"}`, engine.Table{Schema: "S", Name: "T"}},
		{`{from: marklogic, short_names: true}`, `{"s.v.id":{"type":"xs:integer","value":1}}`, `append - {"id":1}`, engine.Table{}},
	} {
		out := valuetest.Process(t, open(t, c.config, nil), raw(c.message)...)
		valuetest.WantOutput(t, out, c.want)
		if len(out.Records) == 1 && out.Records[0].Table != c.table {
			t.Errorf("%s is for %+v, want %+v", c.message, out.Records[0].Table, c.table)
		}
	}
}

// Debezium follows each delete with a tombstone, which has no key if the delete had none.
func TestKeylessTombstoneAfterItsDelete(t *testing.T) {
	messages := append(raw(`{"payload":{"op":"d","before":{"id":1},"source":{"table":"t"}}}`), raw("")...)
	messages[1].Value = messages[1].Key
	valuetest.WantOutput(t, valuetest.Process(t, open(t, `from: debezium`, nil), messages...), `delete - - {"id":1}`)
}

func TestAPartialRowIsNotWrittenAsAWholeOne(t *testing.T) {
	const refused = "rejected: materialize"
	for _, c := range []struct{ config, want string }{
		{`to: debezium`, refused},
		{`to: connect_json`, refused},
		{`to: json`, `update {"id":1} "{\"n\":2}"`},
	} {
		r := valuetest.Record(`update {"id":1} {"n":2}`)
		r.Marks = engine.Partial
		out := valuetest.Process(t, open(t, c.config, nil), r)
		valuetest.WantOutput(t, out, c.want)
		if len(out.Records) == 1 && !out.Records[0].Marks.Has(engine.Partial) {
			t.Errorf("%s has dropped the mark", c.config)
		}
	}
}

// An operator may give types to only some fields. The others are written as if the row had no schema.
func TestASchemaNeedNotListEveryField(t *testing.T) {
	r := valuetest.Record(`insert {"id":1} {"price":1.5,"doc":{"a":[1,"b"]},"rate":0.25}`)
	r.Schema = &schema.Schema{Type: schema.Struct, Fields: []schema.Field{
		{Name: "price", Schema: schema.DecimalOf(10, 2)}, {Name: "doc", Schema: schema.Of(schema.LogicalJSON)},
	}}
	const row = `{"price":1.50,"doc":"{\"a\":[1,\"b\"]}","rate":0.25}`
	for _, format := range []string{"connect_json", "debezium"} {
		written := valuetest.Process(t, open(t, "to: "+format, nil), r)
		back := valuetest.Process(t, open(t, "from: "+format, nil), written.Records...)
		if len(back.Records) != 1 || valuetest.Text(back.Records[0].Value) != row || back.Records[0].Schema.Field("price").Label() != "decimal(10,2)" {
			t.Errorf("%s gives %+v after %+v", format, back, written)
		}
		bare := valuetest.Process(t, open(t, "{write_envelope: false, decimal_format: numeric, to: "+format+"}", nil), r)
		if len(bare.Records) != 1 || !strings.Contains(bare.Records[0].Value.Payload(), row) {
			t.Errorf("bare %s gives %+v", format, bare)
		}
	}
}

func TestATombstoneThatWaitedDoesNotShareTheFateOfTheEventThatNamesItsTable(t *testing.T) {
	messages := raw("", `{"op":"c","after":{"a":1},"source":{"table":"t"}}`)
	messages[0].Key, messages[0].Value = value.Raw(`{"id":1}`), value.Value{}
	messages[1].Key, messages[1].Origin.Position = value.Raw(`{"id":2}`), 1
	out := valuetest.Process(t, open(t, `{from: debezium, to: delimited, columns: [b]}`, nil), messages...)
	valuetest.WantOutput(t, out, "delete {\"id\":1}\nrejected: not in columns")
}

func TestAFlattenedRowWithDebeziumsPlaceholderIsRejected(t *testing.T) {
	const text, bytes = `{"a":"__debezium_unavailable_value"}`, `{"a":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}`
	const refused = "rejected: REPLICA IDENTITY FULL"
	for _, c := range []struct{ config, message, want string }{
		{`from: json`, text, refused},
		{`from: json`, bytes, refused},
		{`from: connect_json`, `{"payload":` + text + `}`, refused},
		{`from: json`, `{"after":` + text + `}`, `append - {"after":` + text + `}`},
		{`{from: json, unavailable_value: other}`, text, `append - ` + text},
		{`{from: connect_json, to: json}`, text, `append - ` + valuetest.Text(value.String(text))},
	} {
		valuetest.WantOutput(t, valuetest.Process(t, open(t, c.config, nil), raw(c.message)...), c.want)
	}
}
