package elasticsearch

import (
	"testing"

	"streamctl/engine"
)

func TestADocumentTakesNoAllocation(t *testing.T) {
	r := engine.Record{Key: parse(t, `{"_id":1}`), Value: parse(t, `{"_id":1,"total":19.99,"placed":{"$date":"2024-03-13T15:04:05Z"},"lines":[{"sku":"A-1"}]}`)}
	encoder, room := newDocumentEncoder(new(config)), make([]byte, 0, 200)
	got := testing.AllocsPerRun(10, func() {
		if _, _, err := encoder.append(room, &r); err != nil {
			t.Fatal(err)
		}
	})
	if got > 0 {
		t.Errorf("%v allocations", got)
	}
}
