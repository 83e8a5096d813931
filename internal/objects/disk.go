package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// disk is a local folder. Every access goes through an os.Root, so that not even a symbolic link leads out.
type disk struct {
	dir     string
	options DiskOptions
	swept   sync.Once
	// durable holds the folders whose own names this store has synced.
	durable sync.Map
}

func openDisk(dir string, options DiskOptions) (Store, error) {
	if err := CheckName(options.Scratch); err != nil {
		return nil, fmt.Errorf("the scratch folder %w", err)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	return &disk{dir: dir, options: options}, nil
}

func (d *disk) String() string { return d.dir }

func (d *disk) Sub(folder string) (Store, error) {
	if err := CheckFolder(folder); err != nil {
		return nil, err
	}
	return openDisk(filepath.Join(d.dir, folder), d.options)
}

// explain puts the whole path in place of the relative ones that os.Root reports.
func (d *disk) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	switch cause := err.(type) { //nolint:errorlint // Only an error that says nothing else can be replaced.
	case *fs.PathError:
		err = cause.Err
	case *os.LinkError:
		err = cause.Err
	}
	return &fs.PathError{Op: verb, Path: filepath.Join(d.dir, name), Err: err}
}

// within calls use with the root, unless ctx has ended.
func (d *disk) within(ctx context.Context, use func(*os.Root) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	root, err := os.OpenRoot(d.dir)
	if err != nil {
		return err
	}
	err = use(root)
	return cmp.Or(err, root.Close())
}

func (d *disk) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	var f *os.File
	err := d.within(ctx, func(root *os.Root) (err error) {
		f, err = root.Open(name)
		return err
	})
	if err != nil {
		return nil, d.explain("read", name, err)
	}
	if length < 0 {
		length = math.MaxInt64 - offset
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, offset, length), f}, nil
}

func (d *disk) Size(ctx context.Context, name string) (size int64, _ error) {
	if err := CheckName(name); err != nil {
		return 0, err
	}
	err := d.within(ctx, func(root *os.Root) error {
		info, err := root.Stat(name)
		if err != nil {
			return err
		}
		if info.IsDir() {
			return syscall.EISDIR
		}
		size = info.Size()
		return nil
	})
	return size, d.explain("read", name, err)
}

func (d *disk) List(ctx context.Context, folder string) (entries []Entry, _ error) {
	if err := CheckFolder(folder); err != nil {
		return nil, err
	}
	err := d.within(ctx, func(root *os.Root) error {
		found, err := fs.ReadDir(root.FS(), cmp.Or(folder, "."))
		if err != nil {
			return err
		}
		for _, entry := range found {
			switch info, err := entry.Info(); {
			case errors.Is(err, fs.ErrNotExist), strings.HasPrefix(entry.Name(), unfinishedPrefix):
			case err != nil:
				return err
			case info.IsDir():
				entries = append(entries, Entry{Name: entry.Name(), Folder: true})
			default:
				entries = append(entries, Entry{Name: entry.Name(), Size: info.Size(), Modified: info.ModTime()})
			}
		}
		return nil
	})
	return entries, d.explain("list", folder, unlessMissing(err))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
