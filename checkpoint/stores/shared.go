package stores

import (
	"context"
	"log/slog"
	"os"
	"path"
	"path/filepath"

	"streamctl/internal/objects"
)

// NewBucket returns a store that keeps the newest retain checkpoints of each
// task in a folder of its own at a location, guarded by conditional writes.
func NewBucket(location objects.Location, retain int, log *slog.Logger) *Store {
	root := atLocation(location)
	return newStore(location.String(), root, newClaims(root, log), retain)
}

// NewShared returns a store whose files lie at a location that several
// machines reach, a bucket or a folder, and whose owner authority decides.
func NewShared(location objects.Location, retain int, authority Authority) *Store {
	return newStore(location.String(), atLocation(location), authority, retain)
}

// Erase deletes the folder of a task that nothing owns.
func Erase(ctx context.Context, location objects.Location, task string) error {
	if location.Scheme == "" {
		return os.RemoveAll(filepath.Join(location.Folder, task))
	}
	root := atLocation(location)
	// The owners go last: without them, a manifest that never counted would.
	for _, name := range []string{task, path.Join(task, ownersFolder)} {
		folder, err := root.folder(ctx, name)
		if err == nil {
			err = folder.empty(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
