package engine

import (
	"cmp"
	"context"
)

// Seeker shows and moves the positions of a stopped job's source, for "checkpoint show" and "checkpoint set".
type Seeker interface {
	// Describe does no I/O. The split's Position is not nil.
	Describe(split Split) (ShownPosition, error)
	// Seek returns a position for each split, in order, from which the first record read is the
	// one that to names. It changes nothing outside. A split that was never read has a nil
	// Position, and one that the config no longer selects is returned as it is.
	Seek(ctx context.Context, task Task, splits []Split, to Goal) ([]Split, error)
	// Compare relates two positions of one split. It does no I/O, and neither is nil.
	Compare(from, to Split) (Distance, error)
}

// ShownPosition is a position as people read it. It holds no secret.
type ShownPosition struct {
	Text string `json:"position"`
	// Details is the source's own struct of the same facts, for encoding as JSON.
	Details any `json:"details,omitempty"`
	// Next is the Origin.Position to read next. Only a source with SourceTraits.Log sets it.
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

// DistanceBetween returns the distance between two counts.
func DistanceBetween(from, to uint64, unit string) Distance {
	return Distance{DirectionOf(from, to), max(from, to) - min(from, to), unit}
}

// Beginning is where a source begins after a reset.
type Beginning struct {
	// Splits may be empty: a source that is in a checkpoint reads unknown splits from their beginning.
	Splits []Split
}
