package generate

import (
	"context"
	"time"
)

// maxCatchUp bounds the burst that follows a stall.
const maxCatchUp = 100 * time.Millisecond

// pacer spreads records evenly over time.
type pacer struct {
	// rate is in records per second. Zero means no limit.
	rate float64
	// due is when the next record may leave.
	due time.Time
}

// take waits until a record is due and returns how many are, up to limit.
func (p *pacer) take(ctx context.Context, limit uint64) (uint64, error) {
	if p.rate == 0 {
		return limit, nil
	}
	if p.due.IsZero() {
		p.due = time.Now()
	}
	if wait := time.Until(p.due); wait > 0 {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(wait):
		}
	}
	now := time.Now()
	late := min(now.Sub(p.due), maxCatchUp)
	n := min(limit, 1+uint64(late.Seconds()*p.rate))
	p.due = now.Add(time.Duration(float64(n)*float64(time.Second)/p.rate) - late)
	return n, nil
}
