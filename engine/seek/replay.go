package seek

import (
	"context"

	"streamctl/engine"
)

// VersionConflicts is the counter of the changes that a sink skips because its target holds a newer version.
const VersionConflicts = "version_conflicts"

// Rereader is a Source that can read single rows again.
type Rereader interface {
	// CanReread reports whether r's table and key name a row of this source. It does no I/O.
	CanReread(r *engine.Record) bool
	// OpenRereader takes the source's splits in the checkpoint, which may be none.
	OpenRereader(ctx context.Context, task engine.Task, splits []engine.Split) (RowReader, error)
}

// RowReader reads rows as they are now.
type RowReader interface {
	// Reread returns, for each change and in its place, an update with the whole row or a delete.
	// Each keeps the change's Origin, and has the version of the read.
	Reread(ctx context.Context, changes []engine.Record) ([]engine.Record, error)
	// Splits returns the positions from which the source emits nothing older than what Reread has returned.
	Splits() ([]engine.Split, error)
	Close()
}

// Screener is a Source that can judge a record which it once rejected, and which may have been corrected.
type Screener interface {
	// Screen returns why the source would still not emit r, or nil.
	Screen(r *engine.Record) error
}

// Archive is a Sink whose messages can be read back.
type Archive interface {
	// ReadBack returns a source for a topic on the sink's servers.
	ReadBack(topic string, from Goal) (engine.Source, error)
}

// LateWriter is an engine.Writer that keeps track of its sources' positions.
type LateWriter interface {
	// WriteLate is Write for records that are out of their splits' order.
	// It takes none for a duplicate, and leaves the positions as they are.
	WriteLate(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error
}

// Replacer is an engine.Writer whose settings or target decide whether a record replaces a row.
type Replacer interface {
	// Replaces reports whether r, which is no fence, could overwrite or remove a row.
	Replaces(ctx context.Context, r *engine.Record) (bool, error)
}
