package mirror

import (
	"context"

	"streamctl/engine"
	"streamctl/engine/kit/scratch"
)

// Mender is a Target whose rows can be written while the job is at work.
type Mender interface {
	Target
	// Repair applies the fixes, other than those that would undo a newer write. It calls
	// refresh, which reads the source again and updates the fixes, as late before writing as it can.
	Repair(ctx context.Context, fixes []*Fix, refresh func() error) error
}

// Peeker is a Mender that tells cheaply whether a place is empty, even one whose rows have no key.
type Peeker interface {
	Mender
	HasRows(ctx context.Context, place string) (bool, error)
}

// Copier is a Target that cannot look a row up, and so answers from a copy.
type Copier interface {
	Target
	// Renew makes the later answers as of now, or later. It comes before all other calls.
	Renew(folder *scratch.Folder)
}

// Ranker is a Target that may skip a change which is older than the row that it holds.
type Ranker interface {
	Target
	// Rank says how new a change is. The empty rank is older than any other.
	Rank(ctx context.Context, r *engine.Record) (string, error)
	Older(a, b string) (bool, error)
}
