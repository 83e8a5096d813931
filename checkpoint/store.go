package checkpoint

import (
	"context"
	"errors"
)

// Errors that callers match with errors.Is.
var (
	// ErrLocked reports that another process holds the store.
	ErrLocked = errors.New("in use by another process")
	// ErrFenced reports that this process no longer holds the store.
	ErrFenced = errors.New("no longer held by this process")
)

// Store keeps the checkpoints of a job.
type Store interface {
	// Acquire shuts out other owners of a task, then reads its checkpoints.
	// It fails with ErrDamaged if there are checkpoints but none is whole.
	Acquire(ctx context.Context, task string) (Lease, error)
	// String names the store in messages. It holds no secret.
	String() string
}

// Lease is the sole right to write one task's checkpoints.
type Lease interface {
	// Owner is a fencing token that grows with every acquisition.
	Owner() int64
	// Latest returns what Acquire found.
	Latest() Found
	Blobs() BlobStore
	// Commit makes m durable in one atomic step. Its id must exceed all
	// earlier ones. After any error, acquire again.
	Commit(ctx context.Context, m *Manifest) error
	// Check returns ErrFenced once ownership is gone.
	Check(ctx context.Context) error
	Close() error
}

// Found is the state of a store when it was acquired.
type Found struct {
	// Manifest is the newest whole checkpoint, or nil on a first start.
	Manifest *Manifest
	// Damage, if set, says what is wrong with the newest checkpoint. Manifest is then an older one.
	Damage error
	// LastID is the highest id in use, whole or not.
	LastID uint64
}
