// Package vfs is the file system as the checkpoint store sees it, so that a
// store can live in memory and tests can cut its power.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
)

// ErrLocked reports that somebody else holds a lock.
var ErrLocked = errors.New("locked")

// FS is a file system. A file's content is durable after File.Sync, and its name after SyncDir.
type FS interface {
	// MkdirAll creates a folder and its parents durably.
	MkdirAll(dir string) error
	// Create makes an empty file, replacing any other of that name.
	Create(path string) (File, error)
	Open(path string) (io.ReadCloser, error)
	// List returns the names in a folder, sorted.
	List(dir string) ([]string, error)
	Rename(from, to string) error
	Remove(path string) error
	SyncDir(dir string) error
	// Lock takes a lock that ends with the process, or fails at once with ErrLocked.
	Lock(path string) (io.Closer, error)
}

// File is a file that is being written.
type File interface {
	io.WriteCloser
	Sync() error
}

// Disk is the operating system's file system.
type Disk struct{}

// MkdirAll implements FS.
func (d Disk) MkdirAll(dir string) error {
	_, err := os.Stat(dir)
	parent := filepath.Dir(dir)
	if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := d.MkdirAll(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return d.SyncDir(parent)
}

// Create implements FS. Checkpoints can hold rows, so only their owner may read them.
func (Disk) Create(path string) (File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
}

// Open implements FS.
func (Disk) Open(path string) (io.ReadCloser, error) { return os.Open(path) }

// List implements FS.
func (Disk) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Rename implements FS.
func (Disk) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements FS.
func (Disk) Remove(path string) error { return os.Remove(path) }

// SyncDir implements FS.
func (Disk) SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder.
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Lock implements FS.
func (Disk) Lock(path string) (io.Closer, error) {
	lock := flock.New(path)
	switch taken, err := lock.TryLock(); {
	case err != nil:
		return nil, err
	case !taken:
		return nil, ErrLocked
	default:
		return lock, nil
	}
}
