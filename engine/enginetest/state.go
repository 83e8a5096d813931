package enginetest

import (
	"errors"
	"testing"
	"time"

	"streamctl/checkpoint/stores"
	"streamctl/engine"
	"streamctl/engine/internal/keyedstate"
	"streamctl/internal/vfs"
)

// State is the engine's own state for one subtask, with the methods by which a test takes the runtime's part.
type State interface {
	engine.State
	// Advance moves a domain's time, by which entries expire. It fires no timer.
	Advance(domain engine.TimeDomain, now time.Time)
	// NextTimer returns the time of the earliest timer, if there is one. PopTimer removes and returns that timer.
	NextTimer(domain engine.TimeDomain) (time.Time, bool)
	PopTimer(domain engine.TimeDomain) (engine.Timer, error)
}

// NewState returns an empty state that holds every key, and lasts until the test ends.
func NewState(t testing.TB) State {
	t.Helper()
	lease, err := stores.NewFolder(vfs.NewMemory(), "store", 1).Acquire(t.Context(), "main")
	if err != nil {
		t.Fatal(err)
	}
	task := Task(t)
	state, err := keyedstate.Open(t.Context(), keyedstate.Setup{Groups: keyedstate.Share(0, 1), Blobs: lease.Blobs(), Log: task.Log, Count: task.Monitor.Count})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(state.Close(), lease.Close()); err != nil {
			t.Error(err)
		}
	})
	return state
}
