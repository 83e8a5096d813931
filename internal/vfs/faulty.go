package vfs

import "io/fs"

// Faulty calls Before ahead of every operation that changes something. If it
// returns an error, the operation fails with it.
type Faulty struct {
	FS
	Before func() error
}

func (f Faulty) then(operation func() error) error {
	if err := f.Before(); err != nil {
		return err
	}
	return operation()
}

// OpenRoot implements FS.
func (f Faulty) OpenRoot(dir string) (Root, error) {
	root, err := f.FS.OpenRoot(dir)
	return faultyRoot{root, f}, err
}

type faultyRoot struct {
	Root
	fs Faulty
}

func (r faultyRoot) CreateNew(name string, mode fs.FileMode) (File, error) {
	if err := r.fs.Before(); err != nil {
		return nil, err
	}
	created, err := r.Root.CreateNew(name, mode)
	return faultyFile{created, r.fs}, err
}

func (r faultyRoot) Link(from, to string) error {
	return r.fs.then(func() error { return r.Root.Link(from, to) })
}

func (r faultyRoot) Rename(from, to string) error {
	return r.fs.then(func() error { return r.Root.Rename(from, to) })
}

func (r faultyRoot) Remove(name string) error {
	return r.fs.then(func() error { return r.Root.Remove(name) })
}

func (r faultyRoot) SyncDir(name string) error {
	return r.fs.then(func() error { return r.Root.SyncDir(name) })
}

type faultyFile struct {
	File
	fs Faulty
}

func (f faultyFile) Write(p []byte) (int, error) {
	if err := f.fs.Before(); err != nil {
		return 0, err
	}
	return f.File.Write(p)
}

func (f faultyFile) Sync() error { return f.fs.then(f.File.Sync) }
