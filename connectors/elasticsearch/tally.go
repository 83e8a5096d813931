package elasticsearch

import (
	"context"
	"log/slog"
	"sync"

	"streamctl/engine"
	"streamctl/internal/seek"
)

// tally counts something that must not happen in silence, and logs its first
// occurrence in a run. It is safe for concurrent use.
type tally struct {
	task    engine.Task
	counter string
	level   slog.Level
	message string
	first   sync.Once
}

func (t *tally) add(n int32, a *action) {
	if n == 0 {
		return
	}
	t.task.Monitor.Count(t.counter, int64(n))
	t.first.Do(func() {
		t.task.Log.Log(context.Background(), t.level, t.message, "index", a.index, "id", a.id, "counter", t.counter)
	})
}

type tallies struct{ nonFinite, farDates, droppedIDs, conflicts *tally }

func newTallies(task engine.Task) tallies {
	newTally := func(counter string, level slog.Level, message string) *tally {
		return &tally{task: task, counter: counter, level: level, message: message + "; further cases are only counted"}
	}
	return tallies{
		nonFinite: newTally("non_finite_numbers", slog.LevelWarn,
			"NaN or an infinity was written as null, since no numeric field takes it"),
		farDates: newTally("out_of_range_dates", slog.LevelWarn,
			"a date outside the years -9999 to 9999 was written as milliseconds since 1970"),
		droppedIDs: newTally("dropped_id_fields", slog.LevelWarn,
			"a field _id that is not the record's key was left out, since no document may have one; to keep it, make it the key with key_by"),
		conflicts: newTally(seek.VersionConflicts, slog.LevelInfo,
			"a change was skipped because the index holds a newer version, as is usual after a restart or in a replay"),
	}
}

// written counts the changes to a document that the server has taken.
func (t tallies) written(a *action) {
	t.nonFinite.add(a.changes.nonFinite, a)
	t.farDates.add(a.changes.farDates, a)
	t.droppedIDs.add(a.changes.droppedIDs, a)
}
