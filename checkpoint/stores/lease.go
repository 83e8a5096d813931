package stores

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"streamctl/checkpoint"
)

type lease struct {
	store    *Store
	files    folder
	tenure   Tenure
	found    checkpoint.Found
	retained []retained // oldest first
	blobs    atomic.Int64
}

// retained is a stored checkpoint. One whose manifest is damaged has no known blobs.
type retained struct {
	ref   Ref
	blobs []checkpoint.Blob
}

func (l *lease) Owner() int64                    { return l.tenure.Owner() }
func (l *lease) Latest() checkpoint.Found        { return l.found }
func (l *lease) Blobs() checkpoint.BlobStore     { return blobStore{l} }
func (l *lease) Check(ctx context.Context) error { return l.store.explain(l.tenure.Check(ctx)) }
func (l *lease) Close() error                    { return l.store.explain(l.tenure.Close()) }

func (l *lease) load(ctx context.Context) error {
	refs := l.tenure.Inherited()
	stored, err := readManifests(ctx, l.files, refs)
	if err != nil {
		return err
	}
	l.retained = make([]retained, len(refs))
	for i, c := range slices.Backward(stored) {
		l.retained[i].ref = refs[i]
		l.found.LastID = max(l.found.LastID, c.ID)
		if c.Manifest != nil {
			l.retained[i].blobs = c.Manifest.Blobs()
		}
		if l.found.Manifest != nil {
			continue
		}
		if err := c.note(l.verify(ctx, l.retained[i].blobs)); err != nil {
			return err
		}
		switch {
		case c.Damage == nil:
			l.found.Manifest = c.Manifest
		case l.found.Damage == nil:
			l.found.Damage = c.Damage
		}
	}
	if l.found.Damage == nil {
		return nil
	}
	// What looks like damage may be the cleaning up of a successor.
	if err := l.tenure.Check(ctx); err != nil || l.found.Manifest != nil {
		return err
	}
	return fmt.Errorf("%w, and no older checkpoint is whole; restore the folder from a backup, or empty the sinks' targets and start over with streamctl checkpoint reset", l.found.Damage)
}

// sweep deletes what earlier owners have left and no checkpoint needs. It spares the files
// of later owners, because this process may have been paused and replaced since it took over.
func (l *lease) sweep(ctx context.Context) error {
	names, err := l.files.list(ctx)
	if err != nil {
		return err
	}
	kept := l.keptBlobs()
	for _, name := range names {
		var stray bool
		if ref, ok := parseRef(name); ok {
			stray = ref.Owner != 0 && ref.Owner < l.Owner() && !slices.Contains(l.tenure.Inherited(), ref)
		} else if owner, ok := ownerIn(name, blobPrefix); ok {
			// While the newest checkpoint is damaged its blobs stay: the user may still repair it.
			stray = owner < l.Owner() && !kept[name] && l.found.Damage == nil
		}
		if stray {
			if err := l.files.Delete(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lease) Commit(ctx context.Context, m *checkpoint.Manifest) error {
	return l.store.explain(l.commit(ctx, m))
}

func (l *lease) commit(ctx context.Context, m *checkpoint.Manifest) error {
	data, err := encode(m)
	if err != nil {
		return err
	}
	if err := l.tenure.Check(ctx); err != nil {
		return err
	}
	newest := retained{l.tenure.Ref(m.ID), m.Blobs()}
	if err := l.files.publish(ctx, newest.ref.name(), data); err != nil {
		return err
	}
	l.retained = append(l.retained, newest)
	expired := l.retained[:max(0, len(l.retained)-l.store.retain)]
	l.retained = l.retained[len(expired):]
	refs := make([]Ref, len(l.retained))
	for i, r := range l.retained {
		refs[i] = r.ref
	}
	if err := l.tenure.Confirm(ctx, refs); err != nil {
		return err
	}
	return l.prune(ctx, expired)
}

func (l *lease) prune(ctx context.Context, expired []retained) error {
	for _, r := range expired {
		if err := l.files.Delete(ctx, r.ref.name()); err != nil {
			return err
		}
	}
	kept := l.keptBlobs()
	for _, r := range expired {
		for _, blob := range r.blobs {
			if kept[blob.Name] {
				continue
			}
			if err := l.files.Delete(ctx, fileOf(blob)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lease) keptBlobs() map[string]bool {
	kept := map[string]bool{}
	for _, r := range l.retained {
		for _, blob := range r.blobs {
			kept[blob.Name] = true
		}
	}
	return kept
}
