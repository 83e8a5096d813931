package kafka

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"testing"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

func openTimed(c cluster, keys string, once bool) engine.Reader {
	task := enginetest.Task(c.t)
	task.Timed, task.Once = true, once
	reader, err := enginetest.OpenReader(c.t, configtest.Node(c.t, Source, c.keys(keys)), task, nil)
	must(c.t, err)
	c.t.Cleanup(func() { must(c.t, reader.Close()) })
	return reader
}

// pollUntil returns the output of all polls up to the one that makes done true.
func pollUntil(t *testing.T, reader engine.Reader, done func(*engine.Output) bool) (out engine.Output) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for !done(&out) {
		must(t, errors.Join(reader.Poll(ctx, &out), ctx.Err()))
	}
	return out
}

func caughtUp(out *engine.Output) bool { return out.Backlogs["in/0"] == engine.CaughtUp }

func TestOpenTransactionIsABacklog(t *testing.T) {
	c := newCluster(t)
	end := c.begin("open", messages("in", 0, "hidden")...)
	reader := openTimed(c, "topics: in", false)
	if out := pollUntil(t, reader, func(out *engine.Output) bool { return len(out.Backlogs) > 0 }); caughtUp(&out) {
		t.Fatal("the partition has caught up, although a message waits in it")
	}
	end(true)
	if out := pollUntil(t, reader, caughtUp); len(out.Records) != 1 {
		t.Errorf("got %d records, want 1", len(out.Records))
	}
}

func TestFetchThatHasWaitedDoesNotShowThatNothingIsLeft(t *testing.T) {
	c := newCluster(t)
	c.produce(messages("in", 0, slices.Repeat([]string{"fetched"}, pollRecords+1)...)...)
	reader := openTimed(c, "topics: in", false)
	first := pollUntil(t, reader, func(out *engine.Output) bool { return len(out.Records) > 0 })
	c.produce(messages("in", 0, "meanwhile")...)
	if read := len(first.Records) + len(pollUntil(t, reader, caughtUp).Records); read != pollRecords+2 {
		t.Errorf("the partition has caught up after %d of %d records", read, pollRecords+2)
	}
}

func TestRunThatEndsStatesItsBacklogsLast(t *testing.T) {
	c := newCluster(t)
	c.produce(messages("in", 0, "only")...)
	reader := openTimed(c, "topics: in", true)
	out := pollUntil(t, reader, func(out *engine.Output) bool { return len(out.Records) > 0 })
	if err := reader.Poll(t.Context(), &out); !errors.Is(err, io.EOF) || !caughtUp(&out) {
		t.Errorf("got %v and %v", err, out.Backlogs)
	}
}

func TestBacklogsComeFromTheBrokers(t *testing.T) {
	c := newCluster(t)
	must(t, c.CreateTopic("three", 3, nil))
	c.produce(messages("three", 0, "ahead")...)
	c.produce(messages("three", 1, "slow")...)
	reader, _ := openTimed(c, "topics: three", false).(engine.PacedReader)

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
