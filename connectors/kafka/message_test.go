package kafka

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
	"streamctl/engine/kit/kafkaclient"
	"streamctl/engine/value/valuetest"
)

func rowsOfLength(lengths ...int) (batch []engine.Record) {
	for i, length := range lengths {
		batch = append(batch, engine.Record{Key: valuetest.JSON(fmt.Sprint(i)), Value: valuetest.JSON(`"` + strings.Repeat(`\n`, length) + `"`)})
	}
	return batch
}

func makerWithTopic() *messageMaker {
	maker := newMessageMaker(new(sinkConfig), nil, &witness{task: engine.Task{Log: slog.New(slog.DiscardHandler)}})
	maker.topic, maker.needed = &kafkaclient.Topic{MostBytes: 1 << 20}, true
	return maker
}

func TestMessagesThatShareRoomKeepTheirBytes(t *testing.T) {
	batch := rowsOfLength(1, 9000, 0, 9000, 100_000, 5, 15_000, 7)
	var kept []kgo.Record
	must(t, makerWithTopic().each(t.Context(), batch, new(engine.Rejects), func(m *kgo.Record) error {
		kept = append(kept, *m)
		return nil
	}))
	for i, r := range batch {
		if string(kept[i].Key) != valuetest.Text(r.Key) || string(kept[i].Value) != valuetest.Text(r.Value) {
			t.Errorf("message %d is %s: %.20s", i, kept[i].Key, kept[i].Value)
		}
	}
}

func TestMessagesTakeNoAllocationOfTheirOwn(t *testing.T) {
	maker, batch := makerWithTopic(), rowsOfLength(make([]int, 1000)...)
	got := testing.AllocsPerRun(5, func() {
		must(t, maker.each(t.Context(), batch, new(engine.Rejects), func(*kgo.Record) error { return nil }))
	})
	if got > 5 {
		t.Errorf("%v allocations", got)
	}
}

func TestACompactedTopicNamesTheFilterForATruncate(t *testing.T) {
	maker := makerWithTopic()
	maker.topic.Compacted = true
	if err := maker.fill(new(kgo.Record), &engine.Record{Op: engine.OpTruncate}); err == nil || !strings.Contains(err.Error(), `where: op != "truncate"`) {
		t.Errorf("got %v", err)
	}
}
