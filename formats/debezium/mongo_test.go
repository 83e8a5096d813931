package debezium

import (
	"testing"

	"streamctl/engine/value/valuetest"
)

const objectID = `{"$oid": "0102030405060708090a0b0c"}`

func TestDialects(t *testing.T) {
	const (
		doubles = `[-0.0,0.001,1.0E-4,9999999.5,1.0E7,-1.5E100,4.9E-324]`
		escapes = `{"\ud83d\ude00": "é\u0301\b\u000b\r\u007f\"\\/"}`
		rare    = `[{"$timestamp": {"t": 4294967295,"i": 2}},{"$minKey": 1},{"$maxKey": 1},{"$undefined": true},{"$symbol": "s"},{"$code": "f"}]`
		scoped  = `{"$code": "f","$scope": {"x": {"$regex": "a","$options": ""}}}`
		pointer = `{"$dbPointer":{"$ref":"a.b","$id":{"$oid":"0102030405060708090a0b0c"}}}`
	)
	for _, c := range []struct{ canonical, strict, relaxed string }{
		{objectID, objectID, objectID},
		{`{"$numberInt":"7"}`, `7`, `7`},
		{`{"$numberLong":"7000000000"}`, `{"$numberLong": "7000000000"}`, `7000000000`},
		{`{"$numberDouble":"7"}`, `7.0`, `7.0`},
		{`{"$numberDouble":"-Infinity"}`, `-Infinity`, `{"$numberDouble": "-Infinity"}`},
		{`[-0.0,0.001,0.0001,9999999.5,1e7,-1.5e100,5e-324]`, doubles, doubles},
		{`{"😀":"é\u0301\b\u000b\r\u007f\"\\/"}`, escapes, escapes},
		{`[{"$timestamp":{"t":4294967295,"i":2}},{"$minKey":1},{"$maxKey":1},{"$undefined":true},{"$symbol":"s"},{"$code":"f"}]`, rare, rare},
		{`{"$code":"f","$scope":{"x":{"$regularExpression":{"pattern":"a","options":""}}}}`, scoped, scoped},
		{pointer, pointer, pointer},
		{`{"$numberDecimal":"1.50"}`, `{"$numberDecimal": "1.50"}`, `{"$numberDecimal": "1.50"}`},
		{`{"$date":{"$numberLong":"1500"}}`, `{"$date": 1500}`, `{"$date": "1970-01-01T00:00:01.5Z"}`},
		{`{"$date":{"$numberLong":"-1"}}`, `{"$date": -1}`, `{"$date": {"$numberLong": "-1"}}`},
		{`{"$binary":{"base64":"eA==","subType":"8a"}}`, `{"$binary": "eA==","$type": "8A"}`, `{"$binary": {"base64": "eA==","subType": "8A"}}`},
		{`{"$regularExpression":{"pattern":"^a","options":"i"}}`, `{"$regex": "^a","$options": "i"}`, `{"$regex": "^a","$options": "i"}`},
		{`{"a":[true,null,"x"],"b":{"$regex":"query"}}`, `{"a": [true,null,"x"],"b": {"$regex": "query"}}`, `{"a": [true,null,"x"],"b": {"$regex": "query"}}`},
	} {
		want := valuetest.Extended(c.canonical)
		for d, text := range map[dialect]string{strict: c.strict, relaxed: c.relaxed} {
			if got, err := d.append(nil, want); err != nil || string(got) != text {
				t.Errorf("wrote %s (%v), want %s", got, err, text)
			}
		}
		for _, text := range []string{c.canonical, c.strict, c.relaxed} {
			if got, err := new(documentParser).parse(text); err != nil || got != want {
				t.Errorf("%s gave %#v (%v), want %#v", text, got, err, want)
			}
		}
	}
}

func TestBareWordsAreDoubles(t *testing.T) {
	got, err := new(documentParser).parse(`["\"NaN", NaN,-Infinity]`)
	if want := valuetest.Extended(`["\"NaN",{"$numberDouble":"NaN"},{"$numberDouble":"-Infinity"}]`); err != nil || got != want {
		t.Errorf("got %#v (%v), want %#v", got, err, want)
	}
}

func TestReadingDocuments(t *testing.T) {
	const key, document = `{"id":"7"}`, `{"_id": {"$numberLong": "7"},"at": {"$date": 1500}}`
	out := read(t,
		message(key, documentEvent("u", `{"_id": 7}`, document)),
		message(`{"id":"\"7\""}`, documentEvent("d", "", "")),
		message(`{"_id":7}`, documentEvent("d", "", "")),
		message(key, documentEvent("c", "", `[]`)),
		message(key, documentEvent("c", "", `{"a": {"$oid": "zz"}}`)),
		message(key, documentEvent("c", "", `{"a": 99999999999999999999}`)),
		message(key, documentEvent("c", "", `{"a": {"$date": 1,"b": 2}}`)),
	)
	valuetest.WantOutput(t, out, `update {"_id":7} {"_id":7,"at":"1970-01-01T00:00:01.500Z"} {"_id":7}
		delete {"_id":"7"}
		rejected: key: the key of a MongoDB event
		rejected: must be an object
		rejected: after: field "a": invalid Extended JSON
		rejected: fits neither
		rejected: after: field "a": invalid Extended JSON`)
	if r := out.Records[0]; r.Key != valuetest.Extended(`{"_id":{"$numberLong":"7"}}`) || r.Table.String() != "shop.carts" {
		t.Errorf("got the key %#v of %v", r.Key, r.Table)
	}
}

func FuzzDocumentParser(f *testing.F) {
	f.Add(`{"_id": ` + objectID + `,"a": [1,2.5,NaN,{"$numberLong": "3"},{"$date": 4}]}`)
	f.Add(`[{"$binary": "eA==","$type": "02"},{"$regex": "a","$options": "i"},{"$timestamp": {"t": 1,"i": 2}},{"$minKey": 1}]`)
	f.Add(`{"$code": "f","$scope": {"x": [1.0E-4,-Infinity,"\ud83d\ude00"]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var p documentParser
		v, err := p.parse(text)
		if err != nil {
			return
		}
		if err := v.Validate(); err != nil {
			t.Fatal(err)
		}
		written, err := strict.append(nil, v)
		if err != nil {
			return
		}
		if again, err := p.parse(string(written)); err != nil || again != v {
			t.Fatalf("%s was written as %s, which gives %#v (%v)", text, written, again, err)
		}
	})
}
