package epoch

import (
	"math"
	"testing"
	"time"

	"streamctl/engine/value"
)

var units = []time.Duration{time.Millisecond, time.Microsecond, time.Nanosecond}

func TestCountIsTheInverseOfTime(t *testing.T) {
	for _, unit := range units {
		for _, want := range []int64{math.MinInt64, -1001, -1, 0, 1, math.MaxInt64} {
			if got, exact := Count(Time(want, unit), unit); got != want || !exact {
				t.Errorf("%d times %v comes back as %d, %v", want, unit, got, exact)
			}
		}
		for _, unfit := range []time.Time{Time(math.MaxInt64, unit).Add(unit), Time(math.MinInt64, unit).Add(-1)} {
			if got, exact := Count(unfit, unit); exact {
				t.Errorf("%v is %d times %v", unfit, got, unit)
			}
		}
	}
}

func TestInfinitiesInEveryUnit(t *testing.T) {
	for _, unit := range units {
		for want, limit := range map[string]int64{"infinity": math.MaxInt64, "-infinity": math.MinInt64} {
			written, _ := InfiniteCount(value.String(want), unit)
			for _, count := range []int64{written, limit} {
				if got, _ := Infinity(count, unit); got != want {
					t.Errorf("%d times %v is %q, want %s", count, unit, got, want)
				}
			}
		}
	}
}
