package kafka

import (
	"math"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

func TestGroupOffsetsCountForOneAudienceAndTopic(t *testing.T) {
	r := &reading{cluster: newCluster(t)}
	source := configtest.Node(t, Source, r.keys("topics: in, group: g"))
	firstStart := func(audience string, acceptsGap bool) ([]string, error) {
		task := enginetest.Task(t)
		task.Once, task.Audience, task.AcceptsGap = true, audience, acceptsGap
		opened, err := enginetest.OpenReader(t, source, task, nil)
		if err != nil {
			return nil, err
		}
		defer func() { must(t, opened.Close()) }()
		values, err := r.poll(opened, math.MaxInt)
		must(t, err)
		positions, err := opened.Snapshot()
		if durable, ok := opened.(engine.DurableReader); ok {
			durable.Durable(t.Context(), positions)
		}
		return values, err
	}
	want := func(audience string, acceptsGap bool, produced string, values ...string) {
		t.Helper()
		r.produce(messages("in", 0, produced)...)
		got, err := firstStart(audience, acceptsGap)
		must(t, err)
		wantTexts(t, got, values...)
	}
	want("table", false, "a", "a")
	want("table", false, "b", "b")
	_, err := firstStart("index", false)
	wantError(t, err, "group g", "other operators or targets", "--accept-gap node")
	want("index", true, "c", "c")

	ofAnEarlierTopic, err := os.ReadFile("testdata/group-note-v1.json")
	must(t, err)
	r.admin(func(admin *kadm.Client) error {
		return admin.CommitAllOffsets(t.Context(), "g", kadm.Offsets{"in": {0: {Topic: "in", At: 3, LeaderEpoch: -1, Metadata: string(ofAnEarlierTopic)}}})
	})
	want("index", false, "d", "a", "b", "c", "d")
}
