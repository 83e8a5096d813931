package vfs

import (
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"testing/fstest"
	"time"
)

// Memory is a file system in memory that remembers what has been synced.
type Memory struct {
	mu sync.Mutex
	// files has the folders too. The Sys of each is the number of bytes that are synced.
	files   fstest.MapFS
	durable fstest.MapFS // the names as of each folder's last sync
	locks   sync.Map
}

// NewMemory returns an empty file system.
func NewMemory() *Memory { return &Memory{files: fstest.MapFS{}, durable: fstest.MapFS{}} }

// keyOf makes no difference between absolute and relative paths.
func keyOf(dir string) string { return path.Join(".", filepath.ToSlash(dir)) }

// AfterPowerLoss returns what a machine could find on its disk if power failed
// now: all that was synced, and a random part of the rest.
func (m *Memory) AfterPowerLoss(random *rand.Rand) *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	either := maps.Clone(m.durable)
	maps.Copy(either, m.files)
	after := NewMemory()
	for _, key := range slices.Sorted(maps.Keys(either)) {
		f := m.durable[key]
		if random.IntN(2) == 0 {
			f = m.files[key]
		}
		if parent := path.Dir(key); f != nil && (parent == "." || after.files[parent] != nil) {
			synced, _ := f.Sys.(int)
			size := synced + random.IntN(len(f.Data)-synced+1)
			after.files[key] = &fstest.MapFile{Data: slices.Clone(f.Data[:size]), Mode: f.Mode, ModTime: f.ModTime, Sys: size}
		}
	}
	maps.Copy(after.durable, after.files)
	return after
}

// MkdirAll implements FS.
func (m *Memory) MkdirAll(dir string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key := keyOf(dir); key != "." && m.files[key] == nil; key = path.Dir(key) {
		m.files[key] = &fstest.MapFile{Mode: fs.ModeDir}
		m.durable[key] = m.files[key]
	}
	return nil
}

// OpenRoot implements FS.
func (m *Memory) OpenRoot(dir string) (Root, error) { return memoryRoot{m, keyOf(dir)}, nil }

// Lock implements FS.
func (m *Memory) Lock(path string) (io.Closer, error) {
	if _, held := m.locks.LoadOrStore(path, struct{}{}); held {
		return nil, ErrLocked
	}
	return memoryLock{m, path}, nil
}

type memoryLock struct {
	fs   *Memory
	path string
}

func (l memoryLock) Close() error {
	l.fs.locks.Delete(l.path)
	return nil
}

type memoryRoot struct {
	*Memory
	dir string
}

func (r memoryRoot) FS() fs.FS  { return r }
func (memoryRoot) Close() error { return nil }

func (r memoryRoot) Open(name string) (fs.File, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.files.Open(path.Join(r.dir, name))
}

func (r memoryRoot) CreateNew(name string, mode fs.FileMode) (File, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := &fstest.MapFile{Mode: mode, ModTime: time.Now()}
	return memoryFile{r.Memory, f}, r.add(name, f)
}

func (r memoryRoot) Mkdir(name string, mode fs.FileMode) error {
	_, err := r.CreateNew(name, mode|fs.ModeDir)
	return err
}

func (r memoryRoot) Link(from, to string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.add(to, r.files[path.Join(r.dir, from)])
}

func (r memoryRoot) add(name string, f *fstest.MapFile) error {
	key := path.Join(r.dir, name)
	switch {
	case f == nil:
		return fs.ErrNotExist
	case r.files[key] != nil:
		return fs.ErrExist
	}
	r.files[key] = f
	return nil
}

func (r memoryRoot) Rename(from, to string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	from = path.Join(r.dir, from)
	if r.files[from] == nil {
		return fs.ErrNotExist
	}
	r.files[path.Join(r.dir, to)] = r.files[from]
	delete(r.files, from)
	return nil
}

func (r memoryRoot) Remove(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.files, path.Join(r.dir, name))
	return nil
}

func (r memoryRoot) SyncDir(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	dir := path.Join(r.dir, name)
	maps.DeleteFunc(r.durable, func(key string, _ *fstest.MapFile) bool { return path.Dir(key) == dir })
	for key, f := range r.files {
		if path.Dir(key) == dir {
			r.durable[key] = f
		}
	}
	return nil
}

type memoryFile struct {
	fs   *Memory
	file *fstest.MapFile
}

func (f memoryFile) Write(p []byte) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.file.Data = append(f.file.Data, p...)
	return len(p), nil
}

func (f memoryFile) Sync() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.file.Sys = len(f.file.Data)
	return nil
}

func (memoryFile) Close() error { return nil }
