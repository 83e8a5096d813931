package engine

import (
	"context"
	"fmt"
)

// PositionKeeper is the ability of a sink to record in its target how far its sources were read, and so to drop
// records that come a second time after a crash. Such a sink would also drop what a user sends again on purpose,
// which is why the three methods come together, and why no other sink is told Task.Repeatable.
type PositionKeeper interface {
	// Positions returns, for those of the splits that the target knows, the Origin.Position
	// to read next. It is called before Open, for a source that has no checkpoint, if the
	// task Leads. If it returns any, the source's other splits are read from their beginning.
	Positions(ctx context.Context, task Task, source string, splits []string) (map[string]uint64, error)
	// Realign is called when a user moves or resets the sources of a stopped job. It returns the State with which
	// the sink takes every record that comes after the change, whatever positions its target holds.
	// It changes nothing outside. state is nil if the checkpoint has none, and no output is staged.
	Realign(ctx context.Context, task Task, state []byte, change Realignment) (Realigned, error)
	// WriteLate takes the place of w.Write during a replay of dead letters, whose positions the target has passed
	// long ago. It takes no record for a duplicate, and leaves the positions as they are. w is what Sink.Open has
	// returned, so a sink that wraps another one's Writer must wrap this method too.
	WriteLate(ctx context.Context, w Writer, batch []Record, rejects *Rejects) error
}

// Realignment is what a user has done to the sources of a sink.
type Realignment struct {
	// Reset says that the job starts over.
	Reset bool
	// Drained says that the job stopped cleanly.
	Drained bool
	// Repeats says that records may come again.
	Repeats bool
	// Moved lists the splits whose position changes, unless Reset is set.
	Moved []MovedSplit
}

// MovedSplit is a split with the ShownPosition.Next of its new position, or zero if it starts afresh.
type MovedSplit struct {
	Source, Split string
	Next          uint64
	Direction     Direction
}

// Realigned is a sink's answer to a Realignment.
type Realigned struct {
	State []byte
	// Effects say what the target will hold. Each continues a sentence that begins with the sink's name.
	Effects []string
}

// OwnWriter returns w as the type that a sink's Open returns, for use in WriteLate. It fails if w is a wrapper.
func OwnWriter[W any](w Writer) (W, error) {
	own, isOwn := w.(W)
	if !isOwn {
		return own, fmt.Errorf("its writer is wrapped in a %T, so it cannot take replayed records; let the wrapper declare SinkTraits.Positions of its own, whose WriteLate passes on the inner writer", w)
	}
	return own, nil
}
