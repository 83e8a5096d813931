package elasticsearch

import (
	"reflect"
	"testing"
)

const plainReply = `{"items":[{"index":{"_index":"ab","status":200}},{"create":{"_index":"ab","status":201}},{"delete":{"status":404}}]}`

var oneOfEachVerb = []*action{{verb: verbIndex}, {verb: verbCreate}, {verb: verbDelete}}

func TestTheUsualReplyAllocatesOnlyTheIndexName(t *testing.T) {
	outcomes, text, plain := make([]outcome, 3), []byte(plainReply), false
	if n := testing.AllocsPerRun(10, func() { _, plain = appendPlainOutcomes(outcomes[:0], text, oneOfEachVerb) }); n > 1 || !plain {
		t.Errorf("%v allocations; plain: %t", n, plain)
	}
}

func FuzzPlainOutcomes(f *testing.F) {
	f.Add([]byte(plainReply))
	f.Add([]byte(plainReply + "}"))
	f.Add([]byte(`{"items":[{"index":{"status":200}},{"create":{"status":201}},{"delete":{"status":404,"error":{"type":"x"}}}]}`))
	f.Add([]byte(`{"items":[{"index":{"status":200}},{"index":{"status":201}},{"delete":{"status":200}}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		got, plain := appendPlainOutcomes(nil, text, oneOfEachVerb)
		if want, err := appendOutcomes(nil, text, oneOfEachVerb); plain && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("got %v, want %v, %v", got, want, err)
		}
	})
}
