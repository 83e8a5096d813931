package gostreams

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reugn/go-streams"
	"github.com/reugn/go-streams/flow"

	"streamctl/engine"
)

func numbered(numbers ...uint64) []engine.Record {
	records := make([]engine.Record, len(numbers))
	for i, n := range numbers {
		records[i].Version = n
	}
	return records
}

func mapping[R any](f func(engine.Record) R) func() streams.Flow {
	return func() streams.Flow { return flow.NewMap(f, 1) }
}

var (
	odd    = func() streams.Flow { return flow.NewFilter(func(r engine.Record) bool { return r.Version%2 == 1 }, 1) }
	double = mapping(func(r engine.Record) []engine.Record { return []engine.Record{r, r} })
)

// Each test runs in a bubble, which also fails it if a flow's goroutines are left behind.

func TestFlushLeavesNothingInTheFlows(t *testing.T) {
	for name, c := range map[string]struct {
		flows []func() streams.Flow
		want  []uint64
	}{
		"a chain":  {[]func() streams.Flow{odd, double}, []uint64{1, 1, 3, 3}},
		"a batch":  {[]func() streams.Flow{func() streams.Flow { return flow.NewBatch[engine.Record](100, time.Hour) }}, []uint64{1, 2, 3}},
		"a window": {[]func() streams.Flow{func() streams.Flow { return flow.NewTumblingWindow[engine.Record](time.Hour) }}, []uint64{1, 2, 3}},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := NewProcessor(t.Context(), c.flows[0], c.flows[1:]...)
			for barrier := range 3 {
				var out engine.Output
				if err := errors.Join(p.Process(numbered(1, 2, 3), &out), p.Flush(&out), p.Flush(&out)); err != nil {
					t.Fatal(err)
				}
				var got []uint64
				for _, r := range out.Records {
					got = append(got, r.Version)
				}
				if !slices.Equal(got, c.want) {
					t.Errorf("%s, barrier %d: got %v, want %v", name, barrier, got, c.want)
				}
			}
		})
	}
}

func TestFencesPassByAndRejectsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewProcessor(t.Context(), mapping(func(r engine.Record) engine.Reject { return engine.Reject{Record: r, Reason: errors.New("no")} }))
		var out engine.Output
		err := errors.Join(p.Process(numbered(1), &out), p.Flush(&out), p.Process([]engine.Record{{Op: engine.OpTruncate}}, &out))
		if err != nil || len(out.Rejected) != 1 || len(out.Records) != 1 || out.Records[0].Op != engine.OpTruncate {
			t.Errorf("got %+v, %v", out, err)
		}
	})
}

func TestAForeignElementStopsTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewProcessor(t.Context(), mapping(func(engine.Record) string { return "" }))
		err := p.Process(numbered(1, 2, 3, 4, 5), new(engine.Output))
		if err = errors.Join(err, p.Close()); err == nil || !strings.Contains(err.Error(), "a flow emitted a string") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAStuckFlowDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		p := NewProcessor(ctx, mapping(func(r engine.Record) engine.Record {
			<-t.Context().Done()
			return r
		}))
		var out engine.Output
		if err := errors.Join(p.Process(numbered(1), &out), p.Flush(&out), p.Close()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
