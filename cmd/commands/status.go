package commands

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"streamctl/engine/dataflow"
)

// rateWindow is how far back the rate looks, so that it does not jump with each batch.
const rateWindow = 3 * time.Second

// grouped writes numbers with commas.
var grouped = message.NewPrinter(language.English)

type reading struct {
	at   time.Time
	read int64
}

// statusLine words a job's progress.
type statusLine struct {
	draining bool
	readings []reading
}

// next puts the most telling parts first, since a narrow terminal cuts off the end.
func (l *statusLine) next(s dataflow.Status, now time.Time) string {
	var parts []string
	switch {
	case l.draining:
		parts = append(parts, "stopping")
	case s.CheckpointID == 0:
		return "starting"
	}
	if s.CopyTotal > 0 {
		// The total is an estimate, and a copy that still runs is not complete.
		percent := min(100*s.CopyDone/s.CopyTotal, 99)
		parts = append(parts, grouped.Sprintf("copy %d%% of %d", percent, s.CopyTotal))
	}
	parts = append(parts, grouped.Sprintf("%d/s", l.rate(reading{now, s.Read})))
	if s.Rejected > 0 {
		parts = append(parts, grouped.Sprintf("%d rejected", s.Rejected))
	}
	if s.HasLag {
		parts = append(parts, "lag "+roughly(s.Lag))
	}
	if s.CheckpointID > 0 {
		parts = append(parts, fmt.Sprintf("checkpoint %d, %s ago", s.CheckpointID, max(now.Sub(s.CheckpointTime), 0).Truncate(time.Second)))
	}
	return strings.Join(append(parts, grouped.Sprintf("%d read", s.Read)), " | ")
}

// rate returns the records read per second.
func (l *statusLine) rate(latest reading) int64 {
	l.readings = append(l.readings, latest)
	for latest.at.Sub(l.readings[0].at) > rateWindow {
		l.readings = l.readings[1:]
	}
	oldest := l.readings[0]
	if !latest.at.After(oldest.at) {
		return 0
	}
	return int64(float64(latest.read-oldest.read)/latest.at.Sub(oldest.at).Seconds() + 0.5)
}

func roughly(d time.Duration) string {
	if d < 10*time.Second {
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
