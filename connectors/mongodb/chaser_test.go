package mongodb

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"streamctl/engine"
	"streamctl/formats/oplog"
)

// chaseFor wants a later time each millisecond, for one second of the bubble's clock.
func chaseFor(t *testing.T, cover func(context.Context, oplog.Time) (oplog.Time, error)) {
	c := newChaser(engine.NewBackoff(slog.New(slog.DiscardHandler), "chasing"), 0, cover)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.run(ctx); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	for wanted := range oplog.Time(1000) {
		c.want(wanted + 1)
		time.Sleep(time.Millisecond)
	}
	cancel()
	running.Wait()
}

func TestAChangeWaitsForOneSlowCallAndNotTwo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const call = 100 * time.Millisecond
		var mu sync.Mutex
		began, covered, longest := time.Now(), oplog.Time(0), time.Duration(0)
		chaseFor(t, func(ctx context.Context, wanted oplog.Time) (oplog.Time, error) {
			if err := engine.Sleep(ctx, call); err != nil {
				return 0, err
			}
			mu.Lock()
			defer mu.Unlock()
			longest = max(longest, time.Since(began)-time.Duration(covered)*time.Millisecond)
			covered = max(covered, wanted)
			return wanted, nil
		})
		if covered < 800 || longest > call+overlapEvery+2*time.Millisecond {
			t.Errorf("covered %d, after a wait of up to %s", covered, longest)
		}
	})
}

func TestExtraCallsDoNotDefeatTheBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		chaseFor(t, func(context.Context, oplog.Time) (oplog.Time, error) {
			calls.Add(1)
			return 0, engine.Passing(errors.New("refused"))
		})
		if calls.Load() > 6 {
			t.Errorf("%d calls in a second", calls.Load())
		}
	})
}

func TestAnOverlappingListingCannotUndoAnother(t *testing.T) {
	one, two := []shardInfo{{name: "a"}}, []shardInfo{{name: "a"}, {name: "b", changed: 15}}
	applied := listing{two, 10, 20}
	for _, c := range []struct {
		next listing
		want bool
	}{{listing{one, 11, 21}, false}, {listing{two, 11, 21}, true}, {listing{two, 9, 21}, false}, {listing{one, 20, 21}, true}} {
		if got := c.next.mayFollow(applied); got != c.want {
			t.Errorf("%v: got %t", c.next, got)
		}
	}
}
