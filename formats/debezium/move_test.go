package debezium

import (
	"slices"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

func withHeader(r engine.Record, name, text string) engine.Record {
	r.Headers = append(r.Headers, engine.Header{Name: name, Value: value.Raw(text)})
	return r
}

func TestBothHalvesOfAKeyChangeCarryOneMove(t *testing.T) {
	const secondKey = `{"schema":{"type":"struct","fields":[` + idField + `]},"payload":{"id":2}}`
	for _, c := range []struct{ name, first, second, firstInHeader, secondInHeader string }{
		{"bare", `{"id":1}`, `{"id":2}`, `{"id":1}`, `{"id":2}`},
		{"keys with schemas", typedKey, secondKey, `{"id":1}`, `{"id":2}`},
		{"headers with schemas too", typedKey, secondKey, typedKey, secondKey},
	} {
		t.Run(c.name, func(t *testing.T) {
			out := read(t,
				withHeader(message(c.first, rowEvent("d", `{"id":1}`, "null")), newKey, c.secondInHeader),
				withHeader(message(c.first, ""), newKey, c.secondInHeader),
				withHeader(message(c.second, rowEvent("c", "null", `{"id":2}`)), oldKey, c.firstInHeader))
			for range 2 {
				valuetest.WantOutput(t, out, "delete {\"id\":1}\ninsert {\"id\":2} {\"id\":2}")
				want := engine.Move{From: out.Records[0].Key, To: out.Records[1].Key}
				for i, half := range out.Records {
					if half.Move == nil || *half.Move != want || len(half.Headers) != 1 {
						t.Fatalf("the %s has the move %v and the headers %v", half.Op, half.Move, half.Headers)
					}
					out.Records[i].Headers = nil
				}
				out = read(t, write(t, defaults(), true, out.Records...).Records...)
			}
		})
	}
}

func TestAKeyChangeThatCannotBeReadIsRejected(t *testing.T) {
	removal := withHeader(message(typedKey, rowEvent("d", `{"id":1}`, "null")), newKey, "Struct{id=2}")
	valuetest.WantOutput(t, read(t, removal), "rejected: header.converter")
}

func TestTheHeadersOfAnEarlierKeyChangeAreNotWritten(t *testing.T) {
	r := withHeader(withHeader(valuetest.Record(`insert {"sku":"a"} {"sku":"a"}`), oldKey, `{"id":1}`), "trace", "7")
	if got := only(t, write(t, defaults(), false, r)).Headers; !slices.Equal(got, r.Headers[1:]) {
		t.Errorf("got the headers %v", got)
	}
}
