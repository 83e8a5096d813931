package stores

import (
	"context"
	"log/slog"
	"time"

	"streamctl/internal/objects"
)

// NewBucketOn is NewBucket on any store of objects, with other times for the pulse.
func NewBucketOn(files objects.Store, retain int, beat, lapse time.Duration) *Store {
	root := func(context.Context) (objects.Store, error) { return files, nil }
	authority := newClaims(root, slog.New(slog.DiscardHandler))
	authority.beat, authority.lapse = beat, lapse
	return newStore(files.String(), root, authority, retain)
}
