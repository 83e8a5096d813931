package convert_test

import (
	"testing"

	"streamctl/engine"
	"streamctl/internal/valuetest"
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
