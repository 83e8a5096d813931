package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
	"streamctl/engine/value"
)

func TestAWokenWorkerIsShutOutOfACompactedTopic(t *testing.T) {
	c := newCluster(t)
	c.with(func(cl *kgo.Client) {
		_, err := kadm.NewClient(cl).CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact")}, "rows")
		must(t, err)
	})
	row := engine.Record{Key: value.Raw("k"), Value: value.Raw("v")}
	for topic, shutOut := range map[string]bool{"rows": true, "events": false} {
		paused, successor := newWriting(c), newWriting(c)
		for _, w := range []*writing{paused, successor} {
			w.task.Moves, w.task.Lineage = true, "job"
			must(t, w.start("topic: "+topic))
			w.stage(row)
		}
		err := paused.writer.Write(t.Context(), []engine.Record{row}, new(engine.Rejects))
		if err == nil {
			err = paused.checkpoint()
		}
		if (err != nil) != shutOut {
			t.Errorf("the former owner's write to %s ends with %v", topic, err)
		}
	}
}
