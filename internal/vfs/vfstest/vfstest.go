// Package vfstest injects faults into a file system.
package vfstest

import "streamctl/internal/vfs"

// Faulty calls Before ahead of every operation that changes something. If it
// returns an error, the operation fails with it.
type Faulty struct {
	vfs.FS
	Before func() error
}

func (f Faulty) then(operation func() error) error {
	if err := f.Before(); err != nil {
		return err
	}
	return operation()
}

// Create implements vfs.FS.
func (f Faulty) Create(path string) (vfs.File, error) {
	if err := f.Before(); err != nil {
		return nil, err
	}
	created, err := f.FS.Create(path)
	return file{created, f}, err
}

// Rename implements vfs.FS.
func (f Faulty) Rename(from, to string) error {
	return f.then(func() error { return f.FS.Rename(from, to) })
}

// Remove implements vfs.FS.
func (f Faulty) Remove(path string) error {
	return f.then(func() error { return f.FS.Remove(path) })
}

// SyncDir implements vfs.FS.
func (f Faulty) SyncDir(dir string) error {
	return f.then(func() error { return f.FS.SyncDir(dir) })
}

type file struct {
	vfs.File
	fs Faulty
}

func (f file) Write(p []byte) (int, error) {
	if err := f.fs.Before(); err != nil {
		return 0, err
	}
	return f.File.Write(p)
}

func (f file) Sync() error { return f.fs.then(f.File.Sync) }
