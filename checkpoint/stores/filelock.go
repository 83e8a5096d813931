package stores

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"streamctl/checkpoint"
	"streamctl/internal/vfs"
)

const (
	lockName       = "lock"
	unfinishedName = "unfinished"
)

var errReplaced = fmt.Errorf("%w: it was deleted or replaced while the job ran", checkpoint.ErrFenced)

// NewFolder returns a store that keeps the newest retain checkpoints of each
// task in a folder of its own under dir, guarded by a lock of the file system.
func NewFolder(fsys vfs.FS, dir string, retain int) *Store {
	root := folder{fsys, dir}
	ofTask := func(_ context.Context, task string) (files, error) { return root.sub(task), nil }
	return &Store{name: dir, files: ofTask, authority: fileLock{root}, retain: max(retain, 1)}
}

// folder implements files on a file system.
type folder struct {
	fs  vfs.FS
	dir string
}

func (f folder) sub(name string) folder  { return folder{f.fs, f.path(name)} }
func (f folder) path(name string) string { return filepath.Join(f.dir, name) }
func (f folder) flush() error            { return f.fs.SyncDir(f.dir) }

func (f folder) list(context.Context) ([]string, error) {
	names, err := f.fs.List(f.dir)
	return names, unlessMissing(err)
}

func (f folder) open(_ context.Context, name string) (io.ReadCloser, error) {
	return f.fs.Open(f.path(name))
}

func (f folder) remove(_ context.Context, name string) error {
	return unlessMissing(f.fs.Remove(f.path(name)))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f folder) create(_ context.Context, name string) (newFile, error) {
	file, err := f.fs.Create(f.path(name))
	return folderFile{file, f.fs, f.path(name)}, err
}

func (f folder) publish(_ context.Context, name string, data []byte) error {
	file, err := f.fs.Create(f.path(unfinishedName))
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := f.fs.Rename(f.path(unfinishedName), f.path(name)); err != nil {
		return err
	}
	return f.flush()
}

type folderFile struct {
	vfs.File
	fs   vfs.FS
	path string
}

func (f folderFile) Commit() error { return errors.Join(f.Sync(), f.Close()) }
func (f folderFile) Discard() error {
	return errors.Join(f.Close(), unlessMissing(f.fs.Remove(f.path)))
}

// fileLock is the Authority of a folder. The lock lasts as long as its process, so there is
// never a second writer, and a manifest counts as soon as it exists.
type fileLock struct{ root folder }

func (a fileLock) Current(ctx context.Context, task string) ([]Ref, error) {
	names, err := a.root.sub(task).list(ctx)
	return manifestsAmong(names), err
}

func (a fileLock) Take(ctx context.Context, task string) (Tenure, error) {
	t := &folderTenure{folder: a.root.sub(task), token: rand.Text()}
	err := t.folder.fs.MkdirAll(t.folder.dir)
	if err != nil {
		return nil, err
	}
	t.Closer, err = t.folder.fs.Lock(t.folder.path(lockName))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, checkpoint.ErrLocked
	}
	if err != nil {
		return nil, err
	}
	if err := t.begin(ctx); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

type folderTenure struct {
	io.Closer // the lock
	folder    folder
	owner     int64
	// token is the content of the owner file. It shows when the folder was replaced under the lock.
	token     string
	inherited []Ref
}

func (t *folderTenure) Owner() int64                       { return t.owner }
func (t *folderTenure) Inherited() []Ref                   { return t.inherited }
func (*folderTenure) Ref(id uint64) Ref                    { return Ref{ID: id} }
func (*folderTenure) Confirm(context.Context, []Ref) error { return nil }

func (t *folderTenure) begin(ctx context.Context) error {
	names, err := t.folder.list(ctx)
	if err != nil {
		return err
	}
	t.owner, t.inherited = highestWriter(names)+1, manifestsAmong(names)
	if err := t.folder.publish(ctx, numbered(ownerPrefix, t.owner), []byte(t.token)); err != nil {
		return err
	}
	for _, name := range names {
		if _, ok := ownerIn(name, ownerPrefix); ok {
			if err := t.folder.remove(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *folderTenure) Check(ctx context.Context) error {
	token, err := readFile(ctx, t.folder, numbered(ownerPrefix, t.owner))
	if errors.Is(err, fs.ErrNotExist) || (err == nil && string(token) != t.token) {
		return errReplaced
	}
	return err
}
