package engine

import (
	"context"
)

// Sink is a configured sink. It has one writer per slot, which sees each key's
// records in order and spreads its work over goroutines as its target allows.
type Sink interface {
	// Traits does no I/O. It is called on invalid configs too.
	Traits() SinkTraits
	// Open returns the writer. ctx lasts until the task stops.
	Open(ctx context.Context, task Task, from Restored) (Writer, error)
}

// PositionKeeper is a Sink whose target records how far its sources were read.
type PositionKeeper interface {
	Sink
	// Positions returns, for those of the splits that the target knows, the Origin.Position
	// to read next. It is called before Open, for a source that has no checkpoint, if the
	// task is Repeatable and no other sink gets that source's records. If it returns any, the
	// source's other splits are read from their beginning.
	Positions(ctx context.Context, task Task, source string, splits []string) (map[string]uint64, error)
}

// Guarantee is what a sink promises across crashes. The texts are stored in checkpoints.
type Guarantee string

// The guarantees.
const (
	AtLeastOnce Guarantee = "at least once"
	Converges   Guarantee = "converges on the source's state"
	ExactlyOnce Guarantee = "exactly once"
)

// SinkTraits is what the engine must know of a sink to plan a job.
type SinkTraits struct {
	Needs Shape
	// Takes is the weakest kind of stream that the sink can apply.
	Takes Stream
	// Upserts says that the target may replace rows by key. The Writer is then a Placer.
	Upserts bool
	// Refuses lists the operations that the sink cannot apply. The engine rejects them, naming the cure.
	Refuses   []Op
	Guarantee Guarantee
	// Rewinds says that the guarantee also holds from a checkpoint older than the last.
	Rewinds bool
	// Parallel lets a cluster run the sink in several slots, each with the records of some keys. Such a sink
	// cannot apply a fence, which reaches only the first slot, and only that slot's State outlasts a drain.
	Parallel bool
	// NeedsStore says that the sink keeps output in checkpoints, so it cannot run without a store.
	NeedsStore bool
	// Target says, without secrets, where the records go. A sink whose target
	// changes lacks the earlier records, and is treated like a new one.
	Target string
	// MergesTables says that the pipeline lets rows of several tables replace each other in one Place.
	MergesTables bool
}
