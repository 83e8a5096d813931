package deadletter

import (
	"errors"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"streamctl/engine"
	"streamctl/engine/kit/recordcodec"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/connectjson/connecttest"
	"streamctl/internal/testkit"
)

func textOf(letter *Letter) (string, error) {
	text, err := jsonvalue.Append(nil, New(letter.Node, letter.Passed, &engine.Reject{Record: letter.Record, Reason: errors.New(letter.Reason)}).Value)
	return string(text), err
}

// same compares records by an encoding that shares no code with dead letters.
func same(a, b *engine.Record) bool {
	return string(new(recordcodec.Encoder).Append(nil, a)) == string(new(recordcodec.Encoder).Append(nil, b))
}

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(text))
}

func TestFormat2KeepsWhatAChangeMeans(t *testing.T) {
	r := valuetest.Record(`update+partial+apart {"sku":"b"} {"sku":"b"} {"secret":1}`)
	r.Marks |= engine.HiddenBefore
	r.Identity = &engine.Identity{Key: valuetest.JSON(`{"key":{"sku":"b"},"was":{"id":7}}`)}
	r.Move = &engine.Move{From: valuetest.JSON(`{"sku":"a"}`), To: r.Key}
	stored, err := os.ReadFile("testdata/v2.json")
	if err != nil {
		t.Fatal(err)
	}
	if text, err := textOf(&Letter{Node: "out", Reason: "why", Passed: []string{"convert:01", "map:02"}, Record: r}); text != strings.TrimSpace(string(stored)) {
		t.Errorf("got %s, %v", text, err)
	}
	letter, err := new(Reader).Read(string(stored))
	if err := errors.Join(err, r.Conceal()); err != nil || !same(&letter.Record, &r) || len(letter.Passed) != 2 {
		t.Errorf("got %+v, %v", letter.Record, err)
	}
}

func TestFormat1OfSynxCDCIsPartial(t *testing.T) {
	letter, err := new(Reader).Read(`{"format_version":1,"node":"out","record":{"op":"update","key":"7","key_encoding":"text",` +
		`"value":{"a":1},"value_encoding":"json","headers":[{"name":"_seqno","name_encoding":"text"}]}}`)
	if err != nil || letter.Record.Marks != engine.Partial|engine.LooseKey {
		t.Errorf("got the marks %b, %v", letter.Record.Marks, err)
	}
}

func TestReadsFormat1(t *testing.T) {
	for _, text := range []string{sample(t), `{"op":"append","table":"search.errors","value":` + sample(t) + `}`} {
		letter, err := new(Reader).Read(text)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := textOf(&letter); again != sample(t) {
			t.Errorf("got %s, %v", again, err)
		}
	}
}

func drawValue(t *rapid.T) value.Value {
	bytes := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
	return rapid.SampledFrom([]value.Value{
		{}, value.Null(), value.Raw(bytes), value.String(bytes), value.Binary(bytes), value.DateTime(rapid.Int64().Draw(t, "millis")),
		value.Double(math.Float64frombits(rapid.Uint64().Draw(t, "bits"))), valuetest.Extended(`{"a":[1,{"$numberDecimal":"1.10"}],"a":2}`),
		connecttest.Datum().Draw(t, "untyped").Value,
	}).Draw(t, "value")
}

func TestRoundTrip(t *testing.T) {
	var reader Reader
	testkit.Check(t, func(t *rapid.T) {
		text := func() string { return rapid.String().Draw(t, "text") }
		r := engine.Record{
			Op: engine.Op(rapid.IntRange(0, int(engine.OpDDL)).Draw(t, "op")), Table: engine.Table{DB: text(), Schema: text(), Name: text()},
			Key: drawValue(t), Value: drawValue(t), Before: drawValue(t), Version: rapid.Uint64().Draw(t, "version"),
			Origin: engine.Origin{Source: text(), Split: text(), Topic: text(), Position: rapid.Uint64().Draw(t, "position"), Index: rapid.Uint32().Draw(t, "index")},
		}
		if rapid.Bool().Draw(t, "typed") {
			key, row := connecttest.Datum().Draw(t, "key"), connecttest.Datum().Draw(t, "row")
			r.Key, r.KeySchema, r.Value, r.Schema = key.Value, key.Schema, row.Value, row.Schema
			r.Time = time.UnixMilli(rapid.Int64().Draw(t, "time")).UTC()
		}
		for _, m := range rapid.SliceOfN(rapid.SampledFrom(markNames), 1, 3).Draw(t, "marks") {
			r.Marks |= m.mark
		}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			r.Headers = append(r.Headers, engine.Header{Name: text(), Value: drawValue(t)})
		}
		written, err := textOf(&Letter{Node: "node", Reason: "why", Passed: []string{}, Record: r})
		if err != nil {
			t.Fatal(err)
		}
		if letter, err := reader.Read(written); err != nil || letter.Node != "node" || letter.Reason != "why" || !same(&letter.Record, &r) {
			t.Fatalf("%s came back as %+v, %v", written, letter, err)
		}
	})
}

func TestNamesTheMistake(t *testing.T) {
	for record, want := range map[string]string{
		`{}`:                                   "record.op: is missing",
		`{"op":"upsert"}`:                      "record.op: unknown operation",
		`{"op":"read","op":"read"}`:            "record.op: is given twice",
		`{"op":"read","value":1}`:              "record.value_encoding: is missing",
		`{"op":"read","version":5}`:            "record.version: must be a string",
		`{"op":"read","time":"x"}`:             "record.time: must be a time",
		`{"op":"read","headers":[{}]}`:         "record.headers.0.name: must be text",
		`{"op":"read","key_schema":{"a":"b"}}`: "record.key_schema.a: is unknown",

		`{"op":"read","value":{},"value_encoding":"text"}`:         "record.value: must be a string",
		`{"op":"read","value":"AwA=","value_encoding":"binary"}`:   "record.value: malformed",
		`{"op":"read","value":{},"value_encoding":"connect_json"}`: "it has no schema",
		`{"op":"read","value_schema":{"type":"array"}}`:            "record.value_schema.items: is missing",
	} {
		if _, err := new(Reader).Read(`{"format_version":1,"node":"n","record":` + record + `}`); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", record, err, want)
		}
	}
	for text, want := range map[string]string{`{"format_version":3,"new":1}`: "it has format 3", `[1]`: "no dead letter"} {
		if _, err := new(Reader).Read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// FuzzRead checks that whatever is accepted can be rejected again without a change.
func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Add(`{"format_version":1,"node":"n","record":{"op":"read","time":"-0001-02-03T00:00:00Z","key":"EAEAAAA=","key_encoding":"binary",` +
		`"value":[3],"value_encoding":"connect_json","value_schema":{"type":"array","items":{"type":"int32","name":"org.apache.kafka.connect.data.Date"}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		letter, err := new(Reader).Read(text)
		if err != nil {
			return
		}
		written, err := textOf(&letter)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := new(Reader).Read(written); err != nil || !same(&again.Record, &letter.Record) {
			t.Errorf("%s came back as %+v, %v", written, again, err)
		}
	})
}
