package kafka

import (
	"context"
	"maps"
	"testing"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

func TestBacklogsComeFromTheBrokers(t *testing.T) {
	c := newCluster(t)
	must(t, c.CreateTopic("three", 3, nil))
	c.produce(messages("three", 0, "ahead")...)
	c.produce(messages("three", 1, "slow")...)
	task := enginetest.Task(t)
	task.Timed = true
	opened, err := enginetest.OpenReader(t, configtest.Node(t, Source, c.keys("topics: three")), task, nil)
	must(t, err)
	defer func() { must(t, opened.Close()) }()
	reader, _ := opened.(engine.PacedReader)

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var out engine.Output
	await := func(records int, first, second engine.Backlog) {
		t.Helper()
		want := map[string]engine.Backlog{"three/0": first, "three/1": second, "three/2": engine.CaughtUp}
		for clear(out.Backlogs); !maps.Equal(out.Backlogs, want) && ctx.Err() == nil; {
			must(t, reader.Poll(ctx, &out))
		}
		if len(out.Records) != records || ctx.Err() != nil {
			t.Fatalf("got %d records and %v, want %d and %v", len(out.Records), out.Backlogs, records, want)
		}
	}
	await(0, engine.Behind, engine.Behind)
	reader.Pace([]string{"three/0"})
	await(1, engine.Behind, engine.CaughtUp)
	reader.Pace(nil)
	await(2, engine.CaughtUp, engine.CaughtUp)
}
