package dataflow

import (
	"slices"
	"sync"
	"time"

	"streamctl/engine"
)

// leadRecords is about how many records a split may be ahead of the slowest in event time. The lead is counted in records and
// not in time, since they are what windows must keep, and since a batch may span a millisecond or a month.
const leadRecords = 50_000

// lead remembers the time that a split had reached between leadRecords and twice as many records ago.
type lead struct {
	records       int
	earlier, last time.Time
}

func (l *lead) count(latest time.Time) {
	if l.records++; l.records == leadRecords {
		l.records, l.earlier, l.last = 0, l.last, latest
	}
}

// pacer keeps the splits of one source roughly in step by event time. Its readers share it.
// Only a split that is known to have a backlog holds others back, so some split is always being read.
type pacer struct {
	mu sync.Mutex
	// slowest has, per reader, the earliest time among its splits that are Behind, or zero.
	slowest []time.Time
}

// ahead returns, in order, the splits that a reader should leave for now, and whether those are all that have records.
func (p *pacer) ahead(reader int, splits map[string]*splitTime) (ids []string, all bool) {
	var own time.Time
	for _, split := range splits {
		if split.backlog == engine.Behind && !split.Copying {
			own = earlier(own, split.Latest)
		}
	}
	slowest := p.note(reader, own)
	all = true
	for id, split := range splits {
		if !slowest.IsZero() && !split.Copying && !split.idle() && split.lead.earlier.After(slowest) {
			ids = append(ids, id)
		} else {
			// Only a Poll can confirm that a split still has no backlog.
			all = all && (split.backlog == engine.Finished || split.idle() && time.Since(split.reported) < 2*engine.ReportEvery)
		}
	}
	slices.Sort(ids)
	return ids, all && len(ids) > 0
}

// note takes the slowest time of one reader, and returns that of all.
func (p *pacer) note(reader int, own time.Time) (slowest time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slowest[reader] = own
	for _, t := range p.slowest {
		slowest = earlier(slowest, t)
	}
	return slowest
}

// earlier leaves out a time that is zero.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
