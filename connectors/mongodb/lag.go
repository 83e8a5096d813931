package mongodb

import (
	"sync"
	"time"
)

// lagGauge knows the age of the oldest change that is waiting anywhere in the source.
type lagGauge struct {
	mu      sync.Mutex
	waiting map[string]time.Time
}

// The places where changes wait, besides each shard's cursor.
const (
	placeMerge = "/merge"
	placeEmit  = "/emit"
)

// set notes when the oldest change waiting in a place was made. Zero means that none waits.
func (g *lagGauge) set(place string, since time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting == nil {
		g.waiting = map[string]time.Time{}
	}
	g.waiting[place] = since
}

func (g *lagGauge) lag() (lag time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, since := range g.waiting {
		if !since.IsZero() {
			lag = max(lag, time.Since(since))
		}
	}
	return lag
}

func (g *lagGauge) lagAt(place string) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if since := g.waiting[place]; !since.IsZero() {
		return time.Since(since)
	}
	return 0
}
