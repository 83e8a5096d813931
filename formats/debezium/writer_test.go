package debezium

import (
	"strings"
	"testing"
	"time"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

func TestWrittenText(t *testing.T) {
	const stamps = `"ts_ms":1500,"ts_us":1500000,"ts_ns":1500000000`
	for _, c := range []struct{ key, row, wantKey, wantValue string }{
		{
			`{"_id":` + objectID + `}`, `{"_id":` + objectID + `,"n":{"$numberLong":"1"}}`,
			`{"id":"{\"$oid\": \"0102030405060708090a0b0c\"}"}`,
			`{"before":null,"after":"{\"_id\": {\"$oid\": \"0102030405060708090a0b0c\"},\"n\": {\"$numberLong\": \"1\"}}","updateDescription":null,` +
				`"source":{"version":"streamctl","connector":"mongodb","name":"streamctl",` + stamps + `,"snapshot":"true","db":"shop","collection":"t"},"op":"r",` + stamps + `,"transaction":null}`,
		},
		{
			`{"id":1}`, `{"id":1}`, `{"id":1}`,
			`{"before":null,"after":{"id":1},` +
				`"source":{"version":"streamctl","connector":"streamctl","name":"streamctl",` + stamps + `,"snapshot":"true","db":"shop","table":"t"},"op":"r",` + stamps + `,"transaction":null}`,
		},
	} {
		r := engine.Record{
			Op: engine.OpRead, Table: engine.Table{DB: "shop", Name: "t"}, Time: time.UnixMilli(1500), Origin: engine.Origin{Position: 9},
			Key: valuetest.Extended(c.key), Value: valuetest.Extended(c.row),
		}
		got := only(t, write(t, defaults(), false, r))
		if got.Key != value.Raw(c.wantKey) || got.Value != value.Raw(c.wantValue) {
			t.Errorf("got\n%s\n%s\nwant\n%s\n%s", got.Key.Payload(), got.Value.Payload(), c.wantKey, c.wantValue)
		}
		if got.Op != engine.OpAppend || got.Table != r.Table || got.Origin != r.Origin || !got.Time.Equal(r.Time) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestDeletesAndTombstones(t *testing.T) {
	c, removal := defaults(), valuetest.Record(`delete {"id":1}`)
	got := write(t, c, false, removal).Records
	if len(got) != 2 || !strings.HasPrefix(got[0].Value.Payload(), `{"before":{"id":1},"after":null`) || got[1].Key != got[0].Key || !got[1].Value.Missing() {
		t.Errorf("got %+v, want a delete and its tombstone", got)
	}
	only(t, write(t, c, false, valuetest.Record(`delete - - {"id":1}`)))
	valuetest.WantOutput(t, write(t, c, false, valuetest.Record(`append {"id":1}`)), `append "{\"id\":1}"`)
	c.Tombstones = false
	only(t, write(t, c, false, removal))
}

func TestFencesKeepTheirOperation(t *testing.T) {
	for line, want := range map[string]string{
		`truncate`:                        `truncate`,
		`ddl - {"ddl":"SQL"}`:             `ddl - {"ddl":"SQL"}`,
		`ddl - {"ddl":"SQL","mapped":[]}`: `ddl - {"ddl":"SQL"}`,
		`ddl - "SQL"`:                     `ddl - {"ddl":"SQL"}`,
		`ddl - {"drop":"t"}`:              `ddl - {"ddl":"{\"drop\":\"t\"}"}`,
		`ddl - {"type":"DROP","id":"\"t\"","table":null,"ddl":"SQL"}`: `ddl - {"type":"DROP","id":"\"t\"","table":null,"ddl":"SQL"}`,
	} {
		for _, envelope := range []bool{false, true} {
			r := valuetest.Record(line)
			written := only(t, write(t, defaults(), envelope, r))
			if written.Op != r.Op || written.Value.Kind() != value.KindRaw {
				t.Errorf("%s was written as %s", line, valuetest.Line(&written))
			}
			back := read(t, written)
			valuetest.WantOutput(t, back, want)
			if got := only(t, back).Table; got != r.Table {
				t.Errorf("%s came back for %v", line, got)
			}
		}
	}
}

func TestFlavorOverridesTheRule(t *testing.T) {
	c := defaults()
	c.Flavor = flavorRelational
	if got := only(t, write(t, c, false, valuetest.Record(`insert {"_id":1} {"_id":1}`))).Key; got != value.Raw(`{"_id":1}`) {
		t.Errorf("got the key %s", got.Payload())
	}
	c.Flavor = flavorMongoDB
	valuetest.WantOutput(t, write(t, c, false, valuetest.Record(`insert {"id":1} {"id":1}`)), "rejected: _id as its only key field")
}

func TestUnwritableRecords(t *testing.T) {
	for line, want := range map[string]string{
		`patch {"_id":1} [{"op":"set","path":"/a","value":1}]`: "materialize",
		`patch {"id":1} [{"op":"set","path":"/a","value":1}]`:  "materialize",
		`insert {"id":1} {"a":"` + unavailable + `"}`:          "choose another unavailable_value",
		`insert {"_id":1} {"a":{"$oid":"x"}}`:                  `field "a": an object that starts with the field "$oid"`,
		`insert {"id":1} 5`:                                    "no object",
		`delete`:                                               "names no row",
	} {
		valuetest.WantOutput(t, write(t, defaults(), false, valuetest.Record(line)), "rejected: "+want)
	}
}

func TestPatchesBecomePlaceholders(t *testing.T) {
	const list = `{"type":"array","items":{"type":"int32"},"field":"list"}`
	const days = `{"type":"array","items":{"type":"int32","name":"io.debezium.time.Date"},"field":"days"}`
	event := rowEvent("u", "null", `{"id":1,"price":"BNI=","body":"text","list":[1],"days":[]}`)
	r := only(t, read(t, message(typedKey, withSchema(event, idField, priceField, bodyField, list, days))))
	r.Op = engine.OpPatch
	const id, price = `{"op":"set","path":"/id","value":1}`, `{"op":"set","path":"/price","value":12.34}`
	r.Value = valuetest.JSON(`[` + id + `,` + price + `]`)
	valuetest.WantOutput(t, read(t, only(t, write(t, defaults(), true, r))), valuetest.Line(&r))

	for _, steps := range []string{
		id,
		id + `,` + price + `,{"op":"remove","path":"/body"}`,
		id + `,` + price + `,{"op":"set","path":"/list/0","value":2}`,
	} {
		r.Value = valuetest.JSON(`[` + steps + `]`)
		valuetest.WantOutput(t, write(t, defaults(), true, r), "rejected: materialize")
	}
}

func TestPartialRowBeforeGainsNoNulls(t *testing.T) {
	r := only(t, read(t, message("", withSchema(rowEvent("d", `{"id":1,"state":"paid"}`, "null"), idField, stateField))))
	r.Before = valuetest.JSON(`{"id":1}`)
	valuetest.WantOutput(t, read(t, only(t, write(t, defaults(), true, r))), `delete - - {"id":1}`)
}

func TestARowBeforeFromBeforeARetypingIsLeftOut(t *testing.T) {
	r := only(t, read(t, message(typedKey, withSchema(rowEvent("u", "null", `{"id":1,"body":"ten"}`), idField, bodyField))))
	r.Before = valuetest.JSON(`{"id":1,"body":10}`)
	valuetest.WantOutput(t, read(t, only(t, write(t, defaults(), true, r))), `update {"id":1} {"id":1,"body":"ten"}`)
	r.Value = r.Before
	valuetest.WantOutput(t, write(t, defaults(), true, r), `rejected: field "after"`)
}
