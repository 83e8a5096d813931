package synxcdc

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"streamctl/engine"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
)

var examples = []string{
	`{"_source_schema":"PUBLIC","_source_table":"ITEM","_committime":"2026-05-04 09:30:12.481","_optype":"UPDATE","_seqno":"71","record":{"ID":"12","NAME":"lamp","ADDED":"2026-05-01 00:00:00.0"},"key":{"ID":"12"}}`,
	`{"_source_schema":"PUBLIC","_source_table":"ITEM","_committime":"2026-05-04 09:31:40.07","_optype":"DELETE","_seqno":"72","record":{"ID":"3"},"key":{"ID":"3"}}`,
	`{"_source_schema":"PUBLIC","_committime":"2026-05-04 09:35:02.913","_optype":"DDL","_seqno":"73","record":"alter table PUBLIC.ITEM add weight integer"}`,
	`{"_source_schema":"PUBLIC","_source_table":"ITEM","_committime":"2026-05-04 09:36:00","_optype":"INSERT","_seqno":"74","record":{"ID":"4","NAME":null}}`,
}

func raw(text string) engine.Record { return engine.Record{Value: value.Raw(text)} }

func read(t testing.TB, messages ...engine.Record) *engine.Output {
	return valuetest.Process(t, NewReader(new(enginetest.Monitor)), messages...)
}

func write(t testing.TB, records ...engine.Record) *engine.Output {
	return valuetest.Process(t, new(Writer), records...)
}

func TestExamplesComeBackByteForByte(t *testing.T) {
	for _, text := range examples {
		out := write(t, read(t, raw(text)).Records...)
		if len(out.Records) != 1 || out.Records[0].Value != value.Raw(text) {
			t.Errorf("%s came back as %+v", text, out)
		}
	}
}

func TestAnUpdateInFull(t *testing.T) {
	in := raw(examples[0])
	in.Key, in.Origin = value.Raw("12"), engine.Origin{Split: "items/0", Position: 5}
	in.Headers = []engine.Header{{Name: "_seqno", Value: value.Raw("1")}, {Name: "trace"}}
	want := []engine.Record{{
		Op: engine.OpUpdate, Marks: engine.LooseKey | engine.Partial, Table: engine.Table{Schema: "PUBLIC", Name: "ITEM"}, Key: in.Key, Origin: in.Origin,
		Value:   valuetest.JSON(`{"ID":"12","NAME":"lamp","ADDED":"2026-05-01 00:00:00.0"}`),
		Before:  valuetest.JSON(`{"ID":"12"}`),
		Time:    time.Date(2026, 5, 4, 9, 30, 12, 481e6, time.UTC),
		Headers: []engine.Header{{Name: "trace"}, {Name: "_seqno", Value: value.Raw("71")}},
	}}
	if got := read(t, in).Records; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestReading(t *testing.T) {
	for members, want := range map[string]string{
		`"_optype":"UPDATE","record":{"ID":"2"},"key":{"ID":"1"}`:          `update - {"ID":"2"} {"ID":"1"}`,
		`"_optype":"UPDATE","record":{"V":"a"},"key":{"ID":"1"}`:           `update - {"ID":"1","V":"a"} {"ID":"1"}`,
		`"_optype":"update","record":{"ID":9007199254740993},"x":1`:        `update - {"ID":9007199254740993}`,
		`"_optype":"DELETE","record":{"ID":null,"V":"a"},"key":{"ID":"1"}`: `delete - - {"ID":"1","V":"a"}`,
		`"_optype":"DELETE","key":{"ID":"1"}`:                              `delete - - {"ID":"1"}`,
		`"_optype":"DELETE","record":{"ID":"1"},"key":null`:                `delete - - {"ID":"1"}`,
		`"_optype":"DDL","record":"x"`:                                     `ddl - {"ddl":"x"}`,

		`"_optype":"DELETE","record":{}`:                     `rejected: names no row`,
		`"_optype":"INSERT"`:                                 `rejected: record of the INSERT is missing`,
		`"_optype":"UPDATE","record":{},"key":"1"`:           `rejected: key of the UPDATE is not an object`,
		`"_optype":"DDL","record":{}`:                        `rejected: must be the statement`,
		`"_optype":"MERGE","record":{}`:                      `rejected: _optype is "MERGE"`,
		`"_optype":"INSERT","record":{},"record":{}`:         `rejected: record twice`,
		`"_optype":"INSERT","record":{},"_committime":"now"`: `rejected: _committime is "now"`,
		`"_optype":"INSERT","record":{},"_source_schema":1`:  `rejected: _source_schema is not a string`,
		`"id":1`: `rejected: no synx_cdc message`,
	} {
		valuetest.WantOutput(t, read(t, raw(`{"_source_table":"t",`+members+`}`)), want)
	}
	valuetest.WantOutput(t, read(t, raw(`{"_optype":"INSERT","record":{}}`)), `rejected: names no table`)
}

func TestTombstonesAreCounted(t *testing.T) {
	monitor := new(enginetest.Monitor)
	valuetest.WantOutput(t, valuetest.Process(t, NewReader(monitor), engine.Record{Key: value.Raw("1")}), ``)
	if got := monitor.Counter("tombstones_skipped"); got != 1 {
		t.Errorf("counted %d", got)
	}
}

func TestWriting(t *testing.T) {
	for line, want := range map[string]string{
		`read {"id":1} {"id":1,"n":1.50,"a":[true],"z":null}`: `"INSERT","_seqno":"0","record":{"id":"1","n":"1.50","a":"[true]","z":null}`,
		`update {"id":2} {"id":2} {"id":1,"v":0}`:             `"UPDATE","_seqno":"0","record":{"id":"2"},"key":{"id":"1"}`,
		`delete {"id":1}`: `"DELETE","_seqno":"0","record":{"id":"1"},"key":{"id":"1"}`,
		`truncate`:        `"DDL","_seqno":"0","record":"TRUNCATE TABLE \"t\""`,
	} {
		out := write(t, valuetest.Record(line))
		if want = `{"_source_schema":"","_source_table":"t","_optype":` + want + `}`; len(out.Records) != 1 || out.Records[0].Value != value.Raw(want) {
			t.Errorf("%s gives %+v, want %s", line, out, want)
		}
	}
	valuetest.WantOutput(t, write(t, valuetest.Records("patch 1 []\ndelete 1\ninsert 1 [1]\nddl - {}")...),
		"rejected: materialize\nrejected: names no row\nrejected: no object\nrejected: no SQL statement")
}

func TestChangesSurviveARoundTrip(t *testing.T) {
	testkit.Check(t, func(rt *rapid.T) {
		row := func(names []string) value.Value {
			var b value.Builder
			b.BeginObject("")
			for _, name := range names {
				b.Add(name, rapid.OneOf(rapid.Just(value.Null()), rapid.Map(rapid.String(), value.String)).Draw(rt, "column"))
			}
			return b.Finish()
		}
		names := rapid.SliceOfNDistinct(rapid.String(), 1, 5, rapid.ID).Draw(rt, "names")
		want := engine.Record{
			Op:      rapid.SampledFrom([]engine.Op{engine.OpInsert, engine.OpUpdate, engine.OpDelete}).Draw(rt, "op"),
			Table:   engine.Table{Schema: rapid.String().Draw(rt, "schema"), Name: rapid.StringN(1, 9, -1).Draw(rt, "table")},
			Time:    time.Unix(0, rapid.Int64().Draw(rt, "time")).UTC(),
			Headers: []engine.Header{{Name: "_seqno", Value: value.Raw(rapid.StringMatching(`\d{1,30}`).Draw(rt, "sequence"))}},
		}
		if want.Marks = engine.LooseKey; want.Op == engine.OpUpdate {
			want.Marks |= engine.Partial
		}
		if want.Op != engine.OpDelete {
			want.Value = row(names)
		}
		if want.Op != engine.OpInsert {
			want.Before = row(names[:rapid.IntRange(1, len(names)).Draw(rt, "key columns")])
		}
		if got := read(t, write(t, want).Records...); !reflect.DeepEqual(got.Records, []engine.Record{want}) {
			rt.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, text := range examples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		changes := read(t, raw(text))
		if len(changes.Records)+len(changes.Rejected) != 1 {
			t.Fatalf("got %+v", changes)
		}
		written := write(t, changes.Records...)
		again := read(t, written.Records...)
		if len(again.Records) != len(changes.Records) {
			t.Fatalf("lost on the way: %v %v", written.Rejected, again.Rejected)
		}
		for i, change := range changes.Records {
			if again.Records[i].Op != change.Op || !json.Valid([]byte(written.Records[i].Value.Payload())) {
				t.Fatalf("%s became %s", valuetest.Line(&change), written.Records[i].Value.Payload())
			}
		}
	})
}
