package stores

import (
	"context"
	"errors"
	"strings"

	"streamctl/checkpoint"
	"streamctl/internal/objects"
)

// Salvage is Acquire for an owner that means to replace the checkpoints: it succeeds
// even if none is whole, and then finds Damage but no Manifest. It deletes nothing.
func (s *Store) Salvage(ctx context.Context, task string) (checkpoint.Lease, error) {
	l, err := s.take(ctx, task)
	if err != nil {
		return nil, err
	}
	if err := l.load(ctx); err != nil && !errors.Is(err, checkpoint.ErrDamaged) {
		return nil, errors.Join(s.explain(err), l.Close())
	}
	return l, nil
}

// Folders returns, in order, the names of the tasks' folders at a location that start with prefix.
func Folders(ctx context.Context, location objects.Location, prefix string) (names []string, err error) {
	root, err := atLocation(location)(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := root.List(ctx, "")
	for _, entry := range entries {
		if entry.Folder && strings.HasPrefix(entry.Name, prefix) {
			names = append(names, entry.Name)
		}
	}
	return names, err
}

// Highest returns the highest checkpoint id and fencing token in the
// manifests of a task of a shared store, whether or not they count.
func Highest(ctx context.Context, location objects.Location, task string) (id uint64, owner int64, err error) {
	folder, err := atLocation(location).folder(ctx, task)
	if err != nil {
		return 0, 0, err
	}
	names, err := folder.list(ctx)
	if err != nil {
		return 0, 0, err
	}
	refs := manifestsAmong(names)
	stored, err := readManifests(ctx, folder, refs)
	for i, c := range stored {
		var base int64
		if c.Manifest != nil {
			base = c.Manifest.OwnerBase
		}
		id, owner = max(id, c.ID), max(owner, base+refs[i].Owner)
	}
	return id, owner, err
}
