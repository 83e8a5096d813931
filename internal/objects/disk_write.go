package objects

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"streamctl/internal/vfs"
)

const (
	unfinishedPrefix = ".streamctl-unfinished-"
	// abandonedAfter is how long an unfinished file must lie unchanged to count as left by a crash.
	abandonedAfter = time.Hour
)

func (d *disk) Create(ctx context.Context, name string) (Writer, error) {
	if d.options.Locked {
		return d.create(ctx, name, vfs.Root.Rename)
	}
	// Unlike a rename, a link fails if the name is taken.
	return d.create(ctx, name, vfs.Root.Link)
}

func (d *disk) Replace(ctx context.Context, name string, data []byte) error {
	w, err := d.create(ctx, name, vfs.Root.Rename)
	if err != nil {
		return err
	}
	return finish(w, data)
}

func (d *disk) create(ctx context.Context, name string, place func(root vfs.Root, from, to string) error) (Writer, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	if err := d.MakeFolder(ctx, d.options.Scratch); err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o666)
	if d.options.Private {
		mode = 0o600
	}
	w := &diskWriter{ctx: ctx, disk: d, name: name, place: place, unfinished: path.Join(d.options.Scratch, unfinishedPrefix+rand.Text())}
	err := d.within(ctx, func(root vfs.Root) (err error) {
		d.swept.Do(func() { err = d.sweep(root) })
		if err != nil {
			return err
		}
		w.file, err = root.CreateNew(w.unfinished, mode)
		return err
	})
	if err != nil {
		return nil, d.explain("write", name, err)
	}
	return w, nil
}

// sweep removes the unfinished files that crashes have left.
func (d *disk) sweep(root vfs.Root) error {
	entries, err := fs.ReadDir(root.FS(), path.Clean(d.options.Scratch))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), unfinishedPrefix) && (d.options.Locked || time.Since(info.ModTime()) > abandonedAfter) {
			err = root.Remove(path.Join(d.options.Scratch, entry.Name()))
		}
		if err := unlessMissing(err); err != nil {
			return err
		}
	}
	return nil
}

func (d *disk) MakeFolder(ctx context.Context, folder string) error {
	if err := cmp.Or(CheckFolder(folder), ctx.Err()); err != nil {
		return err
	}
	if err := d.fs.MkdirAll(d.dir); err != nil {
		return d.explain("create", "", err)
	}
	return d.explain("create", folder, d.within(ctx, func(root vfs.Root) error { return d.makeFolder(root, path.Clean(folder)) }))
}

// makeFolder syncs a folder's name even if it exists: whoever made it may not have got that far.
func (d *disk) makeFolder(root vfs.Root, folder string) error {
	if folder == "." {
		return nil
	}
	if err := d.makeFolder(root, path.Dir(folder)); err != nil {
		return err
	}
	err := root.Mkdir(folder, 0o777)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if _, synced := d.durable.Load(folder); synced && errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err := root.SyncDir(path.Dir(folder)); err != nil {
		return err
	}
	d.durable.Store(folder, struct{}{})
	return nil
}

func (d *disk) Delete(ctx context.Context, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	err := d.within(ctx, func(root vfs.Root) error {
		if info, err := fs.Lstat(root.FS(), name); err == nil && info.IsDir() {
			return syscall.EISDIR
		}
		if err := unlessMissing(root.Remove(name)); err != nil || d.options.Locked {
			return err
		}
		return root.SyncDir(path.Dir(name))
	})
	return d.explain("delete", name, unlessMissing(err))
}

type diskWriter struct {
	ctx              context.Context
	disk             *disk
	name, unfinished string
	place            func(root vfs.Root, from, to string) error
	file             vfs.File
	// failed keeps an object with a hole in it from being committed.
	failed error
	ended  bool
}

func (w *diskWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.failed = cmp.Or(w.failed, err)
	return n, w.disk.explain("write", w.name, err)
}

func (w *diskWriter) Commit() error {
	err := w.disk.within(w.ctx, func(root vfs.Root) error {
		if err := cmp.Or(w.failed, w.file.Sync()); err != nil {
			return err
		}
		if err := w.disk.makeFolder(root, path.Dir(w.name)); err != nil {
			return err
		}
		err := w.place(root, w.unfinished, w.name)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		// The caller may rely on an object that is in the way, so that must be durable too.
		return cmp.Or(root.SyncDir(path.Dir(w.name)), err)
	})
	return cmp.Or(w.disk.explain("write", w.name, err), w.Discard())
}

func (w *diskWriter) Discard() error {
	if w.ended {
		return nil
	}
	w.ended = true
	closeErr := w.file.Close()
	err := w.disk.within(context.WithoutCancel(w.ctx), func(root vfs.Root) error { return root.Remove(w.unfinished) })
	return w.disk.explain("delete", w.unfinished, cmp.Or(closeErr, unlessMissing(err)))
}
