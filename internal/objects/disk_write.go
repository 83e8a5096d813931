package objects

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"runtime"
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
	// Unlike a rename, a link fails if the name is taken.
	return d.create(ctx, name, (*os.Root).Link)
}

func (d *disk) Replace(ctx context.Context, name string, data []byte) error {
	w, err := d.create(ctx, name, (*os.Root).Rename)
	if err != nil {
		return err
	}
	return finish(w, data)
}

func (d *disk) create(ctx context.Context, name string, place func(root *os.Root, from, to string) error) (Writer, error) {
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
	err := d.within(ctx, func(root *os.Root) (err error) {
		if d.swept.Do(func() { err = d.sweep(root) }); err != nil {
			return err
		}
		w.file, err = root.OpenFile(w.unfinished, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		return err
	})
	if err != nil {
		return nil, d.explain("write", name, err)
	}
	return w, nil
}

// sweep removes the unfinished files that crashes have left.
func (d *disk) sweep(root *os.Root) error {
	entries, err := fs.ReadDir(root.FS(), d.options.Scratch)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), unfinishedPrefix) && time.Since(info.ModTime()) > abandonedAfter {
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
	if err := (vfs.Disk{}).MkdirAll(d.dir); err != nil {
		return d.explain("create", "", err)
	}
	return d.explain("create", folder, d.within(ctx, func(root *os.Root) error { return d.makeFolder(root, path.Clean(folder)) }))
}

// makeFolder syncs a folder's name even if it exists: whoever made it may not have got that far.
func (d *disk) makeFolder(root *os.Root, folder string) error {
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
	if err := syncParent(root, folder); err != nil {
		return err
	}
	d.durable.Store(folder, struct{}{})
	return nil
}

func syncParent(root *os.Root, name string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder.
	}
	f, err := root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}

func (d *disk) Delete(ctx context.Context, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	err := d.within(ctx, func(root *os.Root) error {
		if info, err := root.Lstat(name); err == nil && info.IsDir() {
			return syscall.EISDIR
		}
		if err := unlessMissing(root.Remove(name)); err != nil {
			return err
		}
		return syncParent(root, name)
	})
	return d.explain("delete", name, unlessMissing(err))
}

type diskWriter struct {
	ctx              context.Context
	disk             *disk
	name, unfinished string
	place            func(root *os.Root, from, to string) error
	file             *os.File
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
	err := w.disk.within(w.ctx, func(root *os.Root) error {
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
		return cmp.Or(syncParent(root, w.name), err)
	})
	return errors.Join(w.disk.explain("write", w.name, err), w.Discard())
}

func (w *diskWriter) Discard() error {
	if w.ended {
		return nil
	}
	w.ended = true
	closeErr := w.file.Close()
	err := w.disk.within(context.WithoutCancel(w.ctx), func(root *os.Root) error { return root.Remove(w.unfinished) })
	return w.disk.explain("delete", w.unfinished, cmp.Or(closeErr, unlessMissing(err)))
}
