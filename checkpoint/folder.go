package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"streamctl/internal/vfs"
)

// The files in a task's folder.
const (
	lockName       = "lock"
	ownerPrefix    = "owner-"
	manifestPrefix = "checkpoint-"
	blobPrefix     = "blob-"
	unfinishedName = "unfinished"
)

type folder struct {
	fs     vfs.FS
	dir    string
	retain int
}

// NewFolder returns a store that keeps the newest retain checkpoints of each
// task in a folder of its own under dir. Nothing is touched before Acquire.
func NewFolder(fsys vfs.FS, dir string, retain int) Store {
	return &folder{fsys, dir, max(retain, 1)}
}

func (f *folder) String() string { return f.dir }

func (f *folder) Acquire(ctx context.Context, task string) (Lease, error) {
	l := &folderLease{store: f, fs: f.fs, dir: filepath.Join(f.dir, task)}
	if err := f.fs.MkdirAll(l.dir); err != nil {
		return nil, f.explain(err)
	}
	lock, err := f.fs.Lock(l.path(lockName))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("checkpoint store %s is %w; stop that process, or give this pipeline another checkpoint.store", f.dir, ErrLocked)
	}
	if err != nil {
		return nil, f.explain(err)
	}
	l.lock = lock
	if err := l.take(ctx); err != nil {
		return nil, errors.Join(f.explain(err), lock.Close())
	}
	return l, nil
}

func (f *folder) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("checkpoint store %s: %w; free some space and run again: the last checkpoint is intact", f.dir, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("checkpoint store %s: %w; set checkpoint.store to a folder that this user may write to", f.dir, err)
	default:
		return fmt.Errorf("checkpoint store %s: %w", f.dir, err)
	}
}

type folderLease struct {
	store *folder
	fs    vfs.FS
	dir   string
	lock  io.Closer
	owner int64
	// token is the content of the owner file. It shows when the folder was replaced under the lock.
	token    string
	found    Found
	retained []retained // oldest first
	blobs    atomic.Int64
}

// retained is a checkpoint on disk. A damaged one has no known blobs.
type retained struct {
	id    uint64
	blobs []Blob
}

func (l *folderLease) Owner() int64     { return l.owner }
func (l *folderLease) Latest() Found    { return l.found }
func (l *folderLease) Blobs() BlobStore { return folderBlobs{l} }
func (l *folderLease) Close() error     { return l.store.explain(l.lock.Close()) }

func (l *folderLease) path(name string) string { return filepath.Join(l.dir, name) }

func numbered(prefix string, n uint64) string { return fmt.Sprintf("%s%012d", prefix, n) }

// numbers returns, in rising order, the numbers of the names with a prefix.
func numbers(names []string, prefix string) []uint64 {
	var found []uint64
	for _, name := range names {
		if n, err := strconv.ParseUint(strings.TrimPrefix(name, prefix), 10, 64); err == nil && name == numbered(prefix, n) {
			found = append(found, n)
		}
	}
	slices.Sort(found)
	return found
}

func (l *folderLease) take(ctx context.Context) error {
	names, err := l.fs.List(l.dir)
	if err != nil {
		return err
	}
	if err := l.load(ctx, numbers(names, manifestPrefix)); err != nil {
		return err
	}
	owners := numbers(names, ownerPrefix)
	l.owner, l.token = int64(slices.Max(append(owners, 0)))+1, rand.Text()
	if err := l.publish(numbered(ownerPrefix, uint64(l.owner)), []byte(l.token)); err != nil {
		return err
	}
	for _, name := range names {
		// While the newest checkpoint is damaged its blobs stay: the user may still repair it.
		stray := strings.HasPrefix(name, blobPrefix) && l.found.Damage == nil && !l.keeps(name)
		if stray || strings.HasPrefix(name, ownerPrefix) {
			if err := l.remove(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *folderLease) load(ctx context.Context, ids []uint64) error {
	l.retained = make([]retained, len(ids))
	for i, id := range slices.Backward(ids) {
		l.retained[i].id = id
		l.found.LastID = max(l.found.LastID, id)
		name := numbered(manifestPrefix, id)
		data, err := l.read(name)
		if err != nil {
			return err
		}
		m, err := decodeManifest(data)
		if err == nil {
			l.retained[i].blobs = m.blobs()
		}
		if l.found.Manifest != nil {
			continue
		}
		if err == nil {
			err = l.verify(ctx, l.retained[i].blobs)
		}
		switch {
		case err == nil:
			l.found.Manifest = m
		case !errors.Is(err, ErrDamaged):
			return fmt.Errorf("%s is %w", l.path(name), err)
		case l.found.Damage == nil:
			l.found.Damage = fmt.Errorf("%s is %w", l.path(name), err)
		}
	}
	if l.found.Manifest == nil && l.found.Damage != nil {
		return fmt.Errorf("%w, and no older checkpoint is whole; restore the folder from a backup, or delete it and empty the sinks' targets to start over", l.found.Damage)
	}
	return nil
}

func (l *folderLease) Check(context.Context) error {
	token, err := l.read(numbered(ownerPrefix, uint64(l.owner)))
	if errors.Is(err, fs.ErrNotExist) || (err == nil && string(token) != l.token) {
		return fmt.Errorf("checkpoint store %s is %w: it was deleted or replaced while the job ran", l.store.dir, ErrFenced)
	}
	return l.store.explain(err)
}

func (l *folderLease) Commit(ctx context.Context, m *Manifest) error {
	if err := l.Check(ctx); err != nil {
		return err
	}
	return l.store.explain(l.commit(m))
}

func (l *folderLease) commit(m *Manifest) error {
	data, err := m.encode()
	if err != nil {
		return err
	}
	blobs := m.blobs()
	if len(blobs) > 0 {
		// The blobs' names must be durable before a manifest can refer to them.
		if err := l.fs.SyncDir(l.dir); err != nil {
			return err
		}
	}
	if err := l.publish(numbered(manifestPrefix, m.ID), data); err != nil {
		return err
	}
	l.retained = append(l.retained, retained{m.ID, blobs})
	return l.prune()
}

func (l *folderLease) prune() error {
	for len(l.retained) > l.store.retain {
		oldest := l.retained[0]
		l.retained = l.retained[1:]
		if err := l.remove(numbered(manifestPrefix, oldest.id)); err != nil {
			return err
		}
		for _, blob := range oldest.blobs {
			if l.keeps(blob.Name) {
				continue
			}
			if err := l.remove(blob.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *folderLease) keeps(blobName string) bool {
	return slices.ContainsFunc(l.retained, func(r retained) bool {
		return slices.ContainsFunc(r.blobs, func(b Blob) bool { return b.Name == blobName })
	})
}

// publish makes a file appear whole or not at all.
func (l *folderLease) publish(name string, data []byte) error {
	f, err := l.fs.Create(l.path(unfinishedName))
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := l.fs.Rename(l.path(unfinishedName), l.path(name)); err != nil {
		return err
	}
	return l.fs.SyncDir(l.dir)
}

func (l *folderLease) read(name string) ([]byte, error) {
	f, err := l.fs.Open(l.path(name))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(f)
	return data, errors.Join(err, f.Close())
}

func (l *folderLease) remove(name string) error {
	if err := l.fs.Remove(l.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
