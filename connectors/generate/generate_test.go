package generate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"streamctl/connectors/generate"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/internal/testkit"
)

var must = testkit.Must

func open(t testing.TB, config string, from []engine.Split) (engine.Reader, error) {
	task := enginetest.Task(t)
	task.Once = true
	return enginetest.OpenReader(t, configtest.Node(t, generate.Source, config), task, from)
}

func readAll(t *testing.T, config string, from []engine.Split) ([]engine.Record, []engine.Split) {
	reader, err := open(t, config, from)
	must(t, err)
	var out engine.Output
	for err == nil {
		err = reader.Poll(t.Context(), &out)
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	splits, err := reader.Snapshot()
	must(t, errors.Join(err, reader.Close()))
	return out.Records, splits
}

func TestAcceptance(t *testing.T) {
	enginetest.Source(t, configtest.Node(t, generate.Source, "count: 3000"), 3000)
}

func TestEveryChangeFitsTheOnesBefore(t *testing.T) {
	for _, keys := range []int{1, 7, 1000} {
		records, _ := readAll(t, fmt.Sprintf("{count: 5000, keys: %d}", keys), nil)
		exists, ops := map[value.Value]bool{}, map[engine.Op]bool{}
		for i, r := range records {
			deleted := r.Op == engine.OpDelete
			switch {
			case exists[r.Key] == (r.Op == engine.OpInsert):
				t.Fatalf("change %d is a %s, but the row exists: %v", i+1, r.Op, exists[r.Key])
			case r.Value.Missing() != deleted || (!deleted && r.Value.Get("id") != r.Key.Get("id")):
				t.Fatalf("change %d has the wrong row", i+1)
			case r.Version != uint64(i+1) || r.Origin.Position != r.Version:
				t.Fatalf("change %d has version %d and position %d", i+1, r.Version, r.Origin.Position)
			}
			exists[r.Key], ops[r.Op] = !deleted, true
		}
		if len(exists) != keys || len(ops) != 3 {
			t.Errorf("saw %d keys and the operations %v, want %d keys and three operations", len(exists), ops, keys)
		}
	}
}

func TestSeedChoosesTheStream(t *testing.T) {
	one, stored := readAll(t, "{count: 10, seed: 1}", nil)
	two, _ := readAll(t, "{count: 10, seed: 2}", nil)
	if one[0].Value == two[0].Value {
		t.Error("two seeds give the same row")
	}
	if _, err := open(t, "seed: 2", stored); err == nil || !strings.Contains(err.Error(), "taken with seed 1") {
		t.Errorf("resuming with another seed: %v", err)
	}
}

// The rows are pinned, because a stored position is only valid for the stream that it was taken in.
func TestStoredPositionStillOpensAndOnceEmitsOneRound(t *testing.T) {
	stored, err := os.ReadFile("testdata/position-v1.json")
	must(t, err)
	records, _ := readAll(t, "keys: 3", []engine.Split{{ID: "changes", Position: stored}})
	var got []string
	for _, r := range records {
		row, err := jsonvalue.Append(nil, r.Value)
		must(t, err)
		got = append(got, fmt.Sprintf("%s %s", r.Op, row))
	}
	want := []string{
		`update {"id":2,"status":"shipped","amount":1206,"seq":11}`,
		`update {"id":3,"status":"shipped","amount":7487,"seq":12}`,
		`delete null`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %#q", got)
	}
}

func TestRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		readAll(t, "{count: 101, rate: 50}", nil)
		if took := time.Since(start); took != 2*time.Second {
			t.Errorf("100 intervals at 50 a second took %s", took)
		}

		reader, err := open(t, "{count: 1000, rate: 50}", nil)
		must(t, err)
		var out engine.Output
		must(t, reader.Poll(t.Context(), &out))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := reader.Poll(ctx, &out); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("an interrupted poll returned %v", err)
		}
		time.Sleep(time.Hour)
		must(t, reader.Poll(t.Context(), &out))
		if len(out.Records) != 7 {
			t.Errorf("got %d records, want 7: a stall must not be made up for in a burst", len(out.Records))
		}
	})
}

func BenchmarkPoll(b *testing.B) {
	reader, err := open(b, "count: 1000000000000", nil)
	must(b, err)
	var out engine.Output
	records := 0
	b.ReportAllocs()
	for b.Loop() {
		out.Records = out.Records[:0]
		must(b, reader.Poll(b.Context(), &out))
		records += len(out.Records)
	}
	b.ReportMetric(float64(records)/b.Elapsed().Seconds(), "records/s")
}
