package throttle

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
)

func wantInOrder(t *testing.T, records []engine.Record) {
	for i, r := range records {
		if r.Version != uint64(i+1) {
			t.Fatalf("record %d came in place %d", r.Version, i+1)
		}
	}
}

func TestRateHoldsHoweverOftenTheFlowIsDrained(t *testing.T) {
	const records = 600
	for _, rate := range []float64{0.5, 30, 100} {
		for _, drainEvery := range []int{1, 7, records} {
			node := configtest.Node(t, Operator, fmt.Sprintf("{rate: %v}", rate))
			synctest.Test(t, func(t *testing.T) {
				p, err := node.Open(t.Context(), engine.Task{}, nil)
				var out engine.Output
				start := time.Now()
				for i := 1; i <= records && err == nil; i++ {
					err = p.Process([]engine.Record{{Version: uint64(i)}}, &out)
					if err == nil && (i%drainEvery == 0 || i == records) {
						err = p.Flush(&out)
					}
				}
				if err != nil || len(out.Records) != records {
					t.Fatalf("%d records, error %v", len(out.Records), err)
				}
				wantInOrder(t, out.Records)
				if got := records / time.Since(start).Seconds(); got < rate*0.98 || got > rate*1.02 {
					t.Errorf("rate %v, drained every %d records: %.2f a second", rate, drainEvery, got)
				}
			})
		}
	}
}
