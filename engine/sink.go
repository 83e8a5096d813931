package engine

import (
	"context"

	"streamctl/checkpoint"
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
	// task Replays and no other sink gets that source's records. If it returns any, the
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

// Restored is what a sink left in the checkpoint that the job starts from.
type Restored struct {
	// State is nil on a sink's first start.
	State []byte
	// Held is what the Prepare that gave State listed.
	Held []checkpoint.Blob
	// Pending is the staged work that the engine is about to commit, perhaps for the second time.
	Pending []checkpoint.Committable
	// Drained says that the job stopped cleanly: it wrote nothing after that checkpoint.
	Drained bool
	// AcceptGap says that the user lets the sink go on although its target lacks earlier records.
	AcceptGap bool
	// Blobs stores staged output that is too large for a Committable's own data.
	Blobs checkpoint.BlobStore
}

// Barrier announces a checkpoint.
type Barrier struct {
	ID uint64
	// Final says that the job is stopping, so nothing staged should wait for more.
	Final bool
	// Ended says that every source has reached its end, so whatever waits for another record waits in vain.
	Ended bool
}

// Prepared is what a sink adds to a checkpoint, in versioned formats of its own.
type Prepared struct {
	State []byte
	// Held lists the blobs that State refers to. One that a later Prepare leaves out may be deleted.
	Held []checkpoint.Blob
	// Staged is new work for Commit. Only a Committer may return any.
	Staged []checkpoint.Committable
}

// Writer delivers records. The engine calls it from one goroutine, and calls
// Prepare once before the first record. By the time of a Prepare, the checkpoint
// of the Prepare before it is durable.
type Writer interface {
	// Write may buffer, but sends without waiting for the next call. It blocks
	// while its buffers are full. It must neither change batch nor keep it.
	Write(ctx context.Context, batch []Record, rejects *Rejects) error
	// Prepare returns once every earlier record is durable, staged or rejected.
	Prepare(ctx context.Context, barrier Barrier, rejects *Rejects) (Prepared, error)
	// Close returns promptly, waits for the writer's goroutines, and never discards staged work.
	Close() error
}

// Committer is a Writer that publishes in a second phase.
type Committer interface {
	Writer
	// Commit publishes staged work once its checkpoint is durable. Calls come in
	// order, on a goroutine of their own, and may overlap Write. The next
	// Prepare waits for them, which bounds the work that is staged.
	// Recovery repeats the call: work that is already published counts as
	// success, and must give the same rejects again.
	Commit(ctx context.Context, staged checkpoint.Committable, rejects *Rejects) error
}

// Placer is a Writer whose targets may replace rows by key. The engine then holds it to the rules
// that all such sinks share, before Write sees a record:
//
//   - Rows that are distinct at their source but would be one in the target are rejected.
//   - A tombstone becomes an OpDelete.
//   - Where Place.Key is set, a delete's Key is an object with those fields, and a change
//     of one of them becomes a Move. That is not done for a change whose key is no object.
//
// Other writers, and places that do not replace, never get a Tentative delete.
type Placer interface {
	Writer
	// Place says where r would go, and creates nothing. The answer must hold for all records with r's
	// source, table, topic and names of key members, since the engine asks once for those. It returns
	// the zero Place, which is not remembered, for a record that Write is going to reject.
	Place(ctx context.Context, r *Record) (Place, error)
}

// Place is an index, a table or a topic.
type Place struct {
	// Name is the same for two records if they could replace each other, so it is the name
	// after the sink has folded or shortened it. It is stored in checkpoints and shown to users.
	Name string
	// Replaces says that a row replaces the one with its key. Otherwise rows are only added.
	Replaces bool
	// Key lists the fields of the row, as records spell them, by which the target tells rows apart.
	// It is nil if the target goes by the record's own key.
	Key []string
	// KeyChosen says that the pipeline names Key, so it may well be coarser than the source's key.
	KeyChosen bool
	// KeepsKeyTypes says that keys of different types stay apart, such as the number 1 and the text "1".
	KeepsKeyTypes bool
	// AppliesTruncate says that a truncate removes every row of the place, whichever table it came from.
	AppliesTruncate bool
	// Earlier tells what a place that Replaces held before the engine kept track of it. Each record stands for
	// rows of its table, source and, if it is known, topic. Its Key is missing, or like one of theirs.
	Earlier []Record
}
