package engine

import (
	"context"

	"streamctl/checkpoint"
)

// Dispatcher is the Writer of a sink with SinkTraits.Writers. It divides the records into portions, such as the
// buckets of a table. The engine gives portion p to writer p % Writers, which has a goroutine of its own.
//
// The Dispatcher does what must happen once: it is the sink's Placer and Committer, and its Write gets nothing
// but fences, one at a time. Before a fence and before Prepare, every writer is flushed and Gather is called.
// The writers are idle during Gather, Write and Prepare, so these may use or change what the writers have.
// The other methods overlap the writers' work.
type Dispatcher interface {
	Writer
	// Portion is asked for each record that is no fence. Order is kept only within a portion, so records that can
	// replace each other need the same one. The halves of a Move, and records that share a position, may be parted.
	// A portion's state is filed under its number, which must therefore keep its meaning from run to run.
	Portion(ctx context.Context, r *Record) (uint64, error)
	// OpenWriter returns one of count writers. state has what the last Snapshots gave for its portions, however
	// many writers there were. It is empty if the sink had only one Writer, whose State Sink.Open has been given.
	OpenWriter(ctx context.Context, index, count int, state map[uint64][]byte) (PortionWriter, error)
	// Gather takes what all writers have staged since the last call. Nothing else keeps it: the next Prepare
	// must return it as Staged, in any form, or hold it in its State. So one Commit can publish all of it.
	Gather(ctx context.Context, staged []checkpoint.Committable) error
}

// PortionWriter is one of a sink's several writers. Its calls never overlap.
type PortionWriter interface {
	// Write is that of Writer, for the records of the writer's portions. It gets no fence.
	Write(ctx context.Context, batch []Record, rejects *Rejects) error
	// Flush returns once every earlier record is durable, rejected, or part of what it returns.
	Flush(ctx context.Context, rejects *Rejects) ([]checkpoint.Committable, error)
	// Snapshot follows the Flush for a barrier. It returns the state of each of the writer's portions that has any,
	// including those that have had no record since the start. A PositionKeeper keeps its positions in State instead.
	Snapshot() (map[uint64][]byte, error)
	// Close comes before that of the Dispatcher.
	Close() error
}
