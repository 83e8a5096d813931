package elasticsearch

import (
	"sync"

	"streamctl/engine"
)

// tallies counts what must not happen in silence, and logs the first case of each kind in a run. It is safe for concurrent use.
type tallies struct {
	task engine.Task

	firstConflict, firstHidden, firstUnmappable, firstUnwatched, firstUndone sync.Once
}

// written counts the changes to a document that the server has taken.
func (t *tallies) written(a *action) {
	if a.nulled > 0 && a.held != nil {
		t.task.Monitor.Count("non_finite_numbers", int64(a.nulled))
	}
}

func (t *tallies) conflict(a *action) {
	t.task.Monitor.Count(engine.VersionConflicts, 1)
	t.firstConflict.Do(func() {
		t.task.Log.Info("a change was skipped because the index holds a newer version, as is usual after a restart or in a replay; further cases are only counted",
			"index", a.index, "id", a.id, "counter", engine.VersionConflicts)
	})
}

func (t *tallies) hiddenLayout(name string, cause error) {
	t.firstHidden.Do(func() {
		t.task.Log.Warn("without the view_index_metadata privilege the sink sees neither mappings nor aliases, so the server guesses the types of new fields, "+
			"and an earlier rollover goes unnoticed, as does a snapshot that is restored over the closed index", "index", name, "error", cause)
	})
}

func (t *tallies) unmappable(index string, cause error) {
	t.firstUnmappable.Do(func() {
		t.task.Log.Warn("without the manage privilege the sink cannot map new fields, so the server guesses their types", "index", index, "error", cause)
	})
}

func (t *tallies) unwatched(name string, cause error) {
	t.firstUnwatched.Do(func() {
		t.task.Log.Warn("the server does not tell which index has this name, so the sink will not notice if it is deleted; let its user view the index's metadata",
			"index", name, "error", cause)
	})
}

// undone counts a document that a late write had brought back.
func (t *tallies) undone(a *action) {
	const counter = "late_writes_undone"
	t.task.Monitor.Count(counter, 1)
	t.firstUndone.Do(func() {
		t.task.Log.Warn("a request that came late had brought a deleted document back, so it was deleted again; further cases are only counted",
			"index", a.index, "id", a.id, "counter", counter)
	})
}
