package engine

import (
	"context"

	"streamctl/checkpoint"
)

// Restored is what a sink left in the checkpoint that the job starts from.
type Restored struct {
	// State is nil on a sink's first start.
	State []byte
	// Held is what the Prepare that gave State listed.
	Held []checkpoint.Blob
	// Portions is the state of a sink's several writers. The engine deals it to them.
	Portions map[uint64][]byte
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
type Barrier = checkpoint.Barrier

// Prepared is what a sink adds to a checkpoint, in versioned formats of its own.
type Prepared struct {
	State []byte
	// Held lists the blobs that State refers to. One that a later Prepare leaves out may be deleted.
	Held []checkpoint.Blob
	// Portions is the state of a sink's several writers. The engine fills it in.
	Portions map[uint64][]byte
	// Staged is new work for Commit. Only a Committer may return any.
	Staged []checkpoint.Committable
	// Prompt says that the records to come reach the target only with a checkpoint, and that a commit is cheap.
	// The first of them then calls for an early checkpoint, unless the store is a bucket.
	Prompt bool
}

// Writer delivers records. The engine calls it from one goroutine, and calls
// Prepare once before the first record, and then at least once in each interval, also
// while the job is idle. By the time of a Prepare, what the Prepare before it returned is durable.
type Writer interface {
	// Write takes records. It may send them, or stage them for Commit. No other call need follow before the
	// interval is over, so a writer that buffers what it could send needs a timer or a goroutine for that.
	// Write blocks while its buffers are full. It must neither change batch nor keep it.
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
	// Recovery repeats the call, and work that is already published counts as success.
	//
	// The rejects go out with the next checkpoint, and are lost if the job fails before that is stored. After a restart
	// the writer must therefore give them again, from this call or from Prepare, unless its restored State is from that checkpoint.
	Commit(ctx context.Context, staged checkpoint.Committable, rejects *Rejects) error
}
