package deadletter

import (
	"encoding/base64"
	"errors"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/connectjson"
)

func TestFormat1(t *testing.T) {
	letter := New("search", nil, &engine.Reject{Reason: errors.New("mapping conflict"), Record: engine.Record{
		Op: engine.OpUpdate, Marks: engine.Document, Table: engine.Table{DB: "shop", Schema: "s", Name: "orders"},
		Key: valuetest.Extended(`{"_id":1}`), Value: valuetest.JSON(`{"price":1.10}`), Before: value.Raw("\xff"),
		KeySchema: &schema.Schema{Type: schema.Map, Keys: &schema.Schema{Type: schema.String}, Values: &schema.Schema{Type: schema.Int64}},
		Schema: &schema.Schema{Type: schema.Struct, Name: "order", Doc: "An order.", Fields: []schema.Field{{Name: "price", Schema: &schema.Schema{
			Type: schema.Bytes, Optional: true, Name: schema.Decimal, Version: 1,
			Parameters: []schema.Parameter{{Name: "scale", Value: "2"}}, Default: value.Number("0.00"),
		}}}},
		Time: time.Unix(1, 2), Version: 1<<63 + 1, Headers: []engine.Header{{Name: "h", Value: value.Raw("")}, {Name: "h"}},
		Origin: engine.Origin{Source: "shop", Split: "shard0", Topic: "orders", Position: 1<<62 + 1, Index: 3},
	}})
	want, err := os.ReadFile("testdata/v1.json")
	if got := valuetest.Text(letter.Value); err != nil || got != strings.TrimSpace(string(want)) {
		t.Errorf("got %s, %v", got, err)
	}
}

// Each value comes back from the JSON text of its dead letter, by the documented meaning of its encoding.
func TestLosesNothing(t *testing.T) {
	for v, wantEncoding := range map[value.Value]string{
		value.Raw("é"):                   asText,
		value.Raw("\xff"):                asBase64,
		value.Null():                     asJSON,
		valuetest.JSON(`{"$oid":1e400}`): asJSON,
		value.Double(5):                  asExtendedJSON,
		value.DateTime(math.MaxInt64):    asExtendedJSON,
		value.String("\xff"):             asBinary,
		value.Double(math.Float64frombits(0x7ff8000000000123)):                        asBinary,
		valuetest.Extended(`{"a":[1,{"$numberDecimal":"1.10"},{"$minKey":1}],"a":2}`): asExtendedJSON,
	} {
		letter := New("node", nil, &engine.Reject{Record: engine.Record{Value: v}, Reason: errors.New("why")})
		record := valuetest.JSON(valuetest.Text(letter.Value)).Get("record")
		written, encoding := record.Get("value"), record.Get("value_encoding").Text()
		back := written
		switch bytes, _ := base64.StdEncoding.DecodeString(written.Text()); encoding {
		case asText:
			back = value.Raw(written.Text())
		case asBase64:
			back = value.Raw(string(bytes))
		case asExtendedJSON:
			back = valuetest.Extended(valuetest.Text(written))
		case asBinary:
			back = value.FromPayload(value.Kind(bytes[0]), string(bytes[1:]))
		}
		if back != v || encoding != wantEncoding {
			t.Errorf("%q came back as %q through %s, want %s", v.Payload(), back.Payload(), encoding, wantEncoding)
		}
	}
}

func TestDatesStayReadableUnderASchema(t *testing.T) {
	s := &schema.Schema{Type: schema.Array, Items: &schema.Schema{Type: schema.Int32, Name: schema.Date, Optional: true, Default: value.Date(9)}}
	var b value.Builder
	b.BeginArray("")
	b.Add("", value.Date(3))
	b.Add("", value.Null())
	dates := b.Finish()
	record := New("node", nil, &engine.Reject{Record: engine.Record{Value: dates, Schema: s}, Reason: errors.New("why")}).Value.Get("record")
	if got := valuetest.Text(record.Get("value")); got != `[3,null]` || record.Get("value_encoding").Text() != asConnectJSON {
		t.Fatalf("got %s", valuetest.Text(record))
	}
	written, err := connectjson.ParseSchema(record.Get("value_schema"))
	if err != nil || written.Items.Default != s.Items.Default {
		t.Fatalf("got %s, %v", valuetest.Text(record), err)
	}
	if back, err := (&connectjson.Reader{Nulls: connectjson.NullsKeep}).Typed(record.Get("value"), written); err != nil || back != dates {
		t.Errorf("got %s, %v", valuetest.Text(back), err)
	}
}
