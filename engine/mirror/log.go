package mirror

import (
	"context"

	"streamctl/engine"
	"streamctl/engine/seek"
)

// Log is an engine.LogSource that has no rows but those which its changes add up to.
type Log interface {
	seek.Source
	// Whole returns the source as one that reads all that its splits still hold, and tells nobody how far it has come.
	Whole() engine.Source
	// Lacks says why the splits, as they are now, may not tell of every row in the targets
	// of a job at these positions, which may be none. It returns the empty text if they do.
	Lacks(ctx context.Context, task engine.Task, positions map[string][]byte) (string, error)
}
