package value_test

import (
	"errors"
	"math"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"streamctl/engine/keys"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
)

func everyType(t testing.TB) []byte {
	data, err := bson.Marshal(bson.D{
		{Key: "double", Value: 1.5}, {Key: "string", Value: "é"}, {Key: "object", Value: bson.D{{Key: "a", Value: nil}}},
		{Key: "array", Value: bson.A{int32(1), "x"}}, {Key: "binary", Value: bson.Binary{Subtype: 2, Data: []byte("old")}},
		{Key: "undefined", Value: bson.Undefined{}}, {Key: "oid", Value: bson.ObjectID{1}}, {Key: "bool", Value: true},
		{Key: "date", Value: bson.DateTime(-1)}, {Key: "regex", Value: bson.Regex{Pattern: "a", Options: "i"}},
		{Key: "pointer", Value: bson.DBPointer{DB: "c"}}, {Key: "code", Value: bson.JavaScript("f")}, {Key: "symbol", Value: bson.Symbol("s")},
		{Key: "scoped", Value: bson.CodeWithScope{Code: "g", Scope: bson.D{}}}, {Key: "int32", Value: int32(-2)},
		{Key: "timestamp", Value: bson.Timestamp{T: 1, I: 2}}, {Key: "int64", Value: int64(math.MinInt64)},
		{Key: "decimal", Value: bson.NewDecimal128(1, 2)}, {Key: "min", Value: bson.MinKey{}}, {Key: "max", Value: bson.MaxKey{}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAgreesWithTheDriver(t *testing.T) {
	data := everyType(t)
	doc := value.FromPayload(value.KindObject, string(data))
	if err := doc.Validate(); err != nil {
		t.Fatal(err)
	}
	var rebuilt value.Builder
	rebuilt.BeginObject("")
	for name, field := range doc.Fields() {
		if want := bson.Raw(data).Lookup(name); field.Payload() != string(want.Value) || byte(field.Kind()) != byte(want.Type) {
			t.Errorf("%s is %q, want %q", name, field.Payload(), want.Value)
		}
		rebuilt.Add(name, field)
	}
	if rebuilt.Finish() != doc {
		t.Error("rebuilding the document changed it")
	}
	for name, want := range map[string]value.Value{
		"double": value.Double(1.5), "string": value.String("é"), "bool": value.Bool(true), "date": value.DateTime(-1),
		"int32": value.Int32(-2), "int64": value.Int64(math.MinInt64), "timestamp": value.Timestamp(1<<32 | 2), "absent": {},
	} {
		if got := doc.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got.Payload(), want.Payload())
		}
	}
	if _, bytes := doc.Get("binary").Binary(); bytes != "old" || doc.Get("scoped").Text() != "g" || doc.Get("int32").Int() != -2 {
		t.Error("an accessor gives the wrong content")
	}
}

func TestNameWithZeroByte(t *testing.T) {
	var b value.Builder
	b.BeginObject("")
	b.AddInt64("a\x00b", 1)
	if got := b.Finish().Get("a\x00b").Int(); got != 1 {
		t.Errorf("got %d, want 1", got)
	}
}

func TestDepthLimit(t *testing.T) {
	for depth, want := range map[int]error{value.MaxDepth: nil, value.MaxDepth + 1: value.ErrTooDeep} {
		var b value.Builder
		for range depth {
			b.BeginArray("")
		}
		if err := b.Finish().Validate(); !errors.Is(err, want) {
			t.Errorf("depth %d gives %v, want %v", depth, err, want)
		}
	}
}

// Whatever passes Validate can be read without a panic.
func FuzzValidate(f *testing.F) {
	f.Add(byte(value.KindObject), everyType(f))
	f.Fuzz(func(t *testing.T, kind byte, payload []byte) {
		v := value.FromPayload(value.Kind(kind), string(payload))
		if v.Validate() != nil {
			return
		}
		keys.Append(nil, v)
		if _, err := jsonvalue.Append(nil, v); err != nil && !errors.Is(err, jsonvalue.ErrNotUTF8) {
			t.Fatal(err)
		}
	})
}
