package stores

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"streamctl/internal/objects"
	"streamctl/internal/retry"
)

// NewBucket returns a store that keeps the newest retain checkpoints of each
// task in a folder of its own at a location, guarded by conditional writes.
func NewBucket(location objects.Location, retain int, log *slog.Logger) *Store {
	root := atLocation(location)
	return newShared(location.String(), root, newClaims(root, log), retain)
}

// NewShared returns a store whose files lie at a location that several
// machines reach, a bucket or a folder, and whose owner authority decides.
func NewShared(location objects.Location, retain int, authority Authority) *Store {
	return newShared(location.String(), atLocation(location), authority, retain)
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

// empty deletes manifests before blobs, so that an interruption leaves no checkpoint that lacks a part.
func (f sharedFolder) empty(ctx context.Context) error {
	names, err := f.list(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(names) {
		if err := f.remove(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// sharedRoot connects on its first successful call.
type sharedRoot func(context.Context) (objects.Store, error)

func atLocation(location objects.Location) sharedRoot {
	var mu sync.Mutex
	var root objects.Store
	return func(ctx context.Context) (_ objects.Store, err error) {
		mu.Lock()
		defer mu.Unlock()
		if root == nil {
			root, err = objects.Open(ctx, location, objects.DiskOptions{Scratch: unfinishedName, Private: true})
		}
		return root, err
	}
}

func (r sharedRoot) folder(ctx context.Context, name string) (sharedFolder, error) {
	root, err := r(ctx)
	if err != nil {
		return sharedFolder{}, err
	}
	sub, err := root.Sub(name)
	return sharedFolder{sub}, err
}

func newShared(name string, root sharedRoot, authority Authority, retain int) *Store {
	ofTask := func(ctx context.Context, task string) (files, error) { return root.folder(ctx, task) }
	return &Store{name: name, files: ofTask, authority: authority, retain: max(retain, 1)}
}

// sharedFolder implements files on a store of objects.
type sharedFolder struct{ objects objects.Store }

func (f sharedFolder) path(name string) string { return f.objects.String() + "/" + name }
func (sharedFolder) flush() error              { return nil }

func (f sharedFolder) list(ctx context.Context) ([]string, error) {
	entries, err := f.objects.List(ctx, "")
	var names []string
	for _, entry := range entries {
		if !entry.Folder {
			names = append(names, entry.Name)
		}
	}
	return names, err
}

func (f sharedFolder) open(ctx context.Context, name string) (io.ReadCloser, error) {
	return f.objects.Open(ctx, name, 0, objects.ToEnd)
}

func (f sharedFolder) remove(ctx context.Context, name string) error {
	return f.objects.Delete(ctx, name)
}

// publish fails with fs.ErrExist only if another content is in the way. The same content is
// this very write, repeated after its reply was lost.
func (f sharedFolder) publish(ctx context.Context, name string, data []byte) error {
	taken := objects.Put(ctx, f.objects, name, data)
	if !errors.Is(taken, fs.ErrExist) {
		return taken
	}
	found, err := objects.Get(ctx, f.objects, name)
	if unlessMissing(err) != nil || bytes.Equal(found, data) {
		return err
	}
	return taken
}

func (f sharedFolder) create(ctx context.Context, name string) (newFile, error) {
	w, err := f.objects.Create(ctx, name)
	return sharedFile{w}, err
}

type sharedFile struct{ objects.Writer }

// Commit takes a name in the way for a lost reply, since nobody else uses it. The
// content is no longer at hand to compare, so the job starts again under new names.
func (f sharedFile) Commit() error {
	err := f.Writer.Commit()
	if errors.Is(err, fs.ErrExist) {
		return retry.Transient(fmt.Errorf("the reply to a write was lost: %w", err))
	}
	return err
}
