// Package seek holds what connectors implement so that a stopped job's
// positions can be shown and moved, and its dead letters replayed.
package seek

import (
	"cmp"
	"context"

	"streamctl/engine"
)

// Source is an engine.Source whose positions people can read and move.
type Source interface {
	// Describe does no I/O. The split's Position is not nil.
	Describe(split engine.Split) (Place, error)
	// Seek returns a position for each split, in order, from which the first record read is the
	// one that to names. It changes nothing outside. A split that was never read has a nil
	// Position, and one that the config no longer selects is returned as it is.
	Seek(ctx context.Context, task engine.Task, splits []engine.Split, to Goal) ([]engine.Split, error)
	// Compare relates two positions of one split. It does no I/O, and neither is nil.
	Compare(from, to engine.Split) (Distance, error)
}

// Place is a position as people read it. It holds no secret.
type Place struct {
	Text string `json:"position"`
	// Details is the source's own struct of the same facts, for encoding as JSON.
	Details any `json:"details,omitempty"`
	// Next is the Origin.Position to read next. Only an engine.LogSource sets it.
	Next uint64 `json:"-"`
}

// Direction says which way a split moves. The texts are part of the commands' JSON.
type Direction string

// The directions.
const (
	Stays   Direction = "stay"
	Rewinds Direction = "rewind"
	Skips   Direction = "skip"
	// Jumps is a move between positions that have no known order. It may repeat records or skip them.
	Jumps Direction = "jump"
)

// DirectionOf returns the direction from one place in an order to another.
func DirectionOf[T cmp.Ordered](from, to T) Direction {
	return [...]Direction{Rewinds, Stays, Skips}[cmp.Compare(to, from)+1]
}

// Distance is the way between two positions.
type Distance struct {
	Direction Direction `json:"direction"`
	// Count is its length in Unit, a plural noun. It is zero if that is unknown.
	Count uint64 `json:"count,omitempty"`
	Unit  string `json:"unit,omitempty"`
}

// Between returns the distance between two counts.
func Between(from, to uint64, unit string) Distance {
	return Distance{DirectionOf(from, to), max(from, to) - min(from, to), unit}
}

// Restarter is a Source that, with no checkpoint, may go on from a position kept outside.
type Restarter interface {
	// Restart returns what a checkpoint must hold for the source to begin at its configured start
	// all the same, or nil if it would anyway. inTarget says that a sink keeps its positions.
	Restart(ctx context.Context, task engine.Task, inTarget bool) (*Start, error)
}

// Start is where a source begins after a reset.
type Start struct {
	// Splits may be empty: a source that is in a checkpoint reads unknown splits from their beginning.
	Splits []engine.Split
}

// Sink is an engine.Sink with something of its own to do or to say when its sources move.
type Sink interface {
	// Realign returns the State with which the sink takes every record that comes after the change. It
	// changes nothing outside. state is nil if the checkpoint has none, and no output is staged.
	Realign(ctx context.Context, task engine.Task, state []byte, change Change) (Realigned, error)
}

// Change is what happens to the sources of a sink.
type Change struct {
	// Reset says that the job starts over.
	Reset bool
	// Drained says that the job stopped cleanly.
	Drained bool
	// Repeats says that records may come again.
	Repeats bool
	// Moved lists the splits whose position changes, unless Reset is set.
	Moved []Moved
}

// Moved is a split with the Place.Next of its new position, or zero if it starts afresh.
type Moved struct {
	Source, Split string
	Next          uint64
	Direction     Direction
}

// Realigned is a sink's answer to a Change.
type Realigned struct {
	State []byte
	// Effects say what the target will hold. Each continues a sentence that begins with the sink's name.
	Effects []string
}
