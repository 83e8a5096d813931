package enginetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"streamctl/engine"
)

// Source checks a source, and the abilities that it declares. Its data must not change during the test. It must
// begin with its earliest record, and hold the given number of records, enough to take at least three polls.
// The test must not run in parallel with others.
// others names the goroutines that the test's own clients and servers start.
func Source(t *testing.T, source engine.Source, records int, others ...goleak.Option) {
	defer watchGoroutines(t, others)()

	whole := readToEnd(t, source, nil, engine.AsConfigured, false)
	if len(whole.records) != records {
		t.Fatalf("read %d records, want %d", len(whole.records), records)
	}
	if len(whole.stops) < 4 {
		t.Fatalf("the records came in %d polls; give the source more", len(whole.stops)-1)
	}
	last := len(whole.stops) - 1
	for _, c := range []struct {
		name        string
		from        stop
		interrupted bool
	}{
		{"replay from the start", whole.stops[0], false},
		{"resume after the first batch", whole.stops[1], false},
		{"resume half way", whole.stops[last/2], false},
		{"resume at the end", whole.stops[last], false},
		{"interrupted polls lose nothing", whole.stops[0], true},
	} {
		t.Run(c.name, func(t *testing.T) {
			rest := readToEnd(t, source, c.from.splits, engine.AsConfigured, c.interrupted)
			wantSameRecords(t, "after resuming", slices.Concat(whole.records[:c.from.records], rest.records), whole.records)
		})
	}
	checkSourceAbilities(t, source, whole)
}

type reading struct {
	records []engine.Record
	stops   []stop
}

// stop is a snapshot, and how many records came before it.
type stop struct {
	records int
	splits  []engine.Split
}

// OpenReader starts one reader on all of a source's splits, as the engine would.
func OpenReader(t testing.TB, source engine.Source, task engine.Task, restored []engine.Split) (engine.Reader, error) {
	task.Resumed = restored != nil
	ids, err := source.Discover(t.Context(), task)
	if err != nil {
		return nil, err
	}
	var splits []engine.Split
	for _, id := range ids {
		splits = append(splits, engine.Split{ID: id})
	}
	for _, split := range restored {
		if i := slices.Index(ids, split.ID); i >= 0 {
			splits[i] = split
		} else {
			splits = append(splits, split)
		}
	}

	reader, err := source.Open(t.Context(), task)
	if err != nil {
		return nil, err
	}
	if err := reader.Add(t.Context(), splits); err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	return reader, nil
}

func readToEnd(t *testing.T, source engine.Source, from []engine.Split, extent engine.Reading, interrupted bool) reading {
	t.Helper()
	task := Task(t)
	task.Once, task.Reading = true, extent
	reader, err := OpenReader(t, source, task, from)
	must(t, "opening", err)
	defer func() { must(t, "closing", reader.Close()) }()

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	var result reading
	for polls, ended := 0, false; ; polls++ {
		splits, err := reader.Snapshot()
		must(t, "taking a snapshot", err)
		if n := len(result.stops); n == 0 || ended || result.stops[n-1].records < len(result.records) {
			result.stops = append(result.stops, stop{len(result.records), splits})
		}
		if ended {
			return result
		}
		ctx := t.Context()
		if interrupted && polls%2 == 0 {
			ctx = cancelled
		}
		var out engine.Output
		err = reader.Poll(ctx, &out)
		if ended = errors.Is(err, io.EOF); !ended && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
			must(t, "polling", err)
		}
		for _, reject := range out.Rejected {
			t.Fatalf("rejected %v: %v", reject.Record.Origin, reject.Reason)
		}
		result.records = append(result.records, out.Records...)
	}
}

// sequences groups records by what must stay in order: the key, or else the split.
// A record with no key is known by its origin, which must therefore repeat too.
func sequences(records []engine.Record) map[string][]string {
	lanes := map[string][]string{}
	for _, r := range records {
		lane, content := fmt.Sprintf("key %q of %s", r.Key.Payload(), r.Table), fmt.Sprintf("%s %q", r.Op, r.Value.Payload())
		if r.Key.Missing() {
			lane, content = "split "+r.Origin.Split, content+r.Origin.String()
		}
		lanes[lane] = append(lanes[lane], content)
	}
	return lanes
}
