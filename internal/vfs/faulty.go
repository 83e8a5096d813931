package vfs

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

// Create implements FS.
func (f Faulty) Create(path string) (File, error) {
	if err := f.Before(); err != nil {
		return nil, err
	}
	created, err := f.FS.Create(path)
	return faultyFile{created, f}, err
}

// Rename implements FS.
func (f Faulty) Rename(from, to string) error {
	return f.then(func() error { return f.FS.Rename(from, to) })
}

// Remove implements FS.
func (f Faulty) Remove(path string) error {
	return f.then(func() error { return f.FS.Remove(path) })
}

// SyncDir implements FS.
func (f Faulty) SyncDir(dir string) error {
	return f.then(func() error { return f.FS.SyncDir(dir) })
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
