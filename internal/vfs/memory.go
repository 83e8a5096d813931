package vfs

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
)

// Memory is a file system in memory that remembers what has been synced.
type Memory struct {
	mu      sync.Mutex
	files   map[string]*memoryFile
	durable map[string]*memoryFile // the names as of each folder's last sync
	locks   map[string]bool
}

type memoryFile struct {
	fs     *Memory
	data   []byte
	synced int
}

// NewMemory returns an empty file system.
func NewMemory() *Memory {
	return &Memory{files: map[string]*memoryFile{}, durable: map[string]*memoryFile{}, locks: map[string]bool{}}
}

// AfterPowerLoss returns what a machine could find on its disk if power failed
// now: all that was synced, and a random part of the rest.
func (m *Memory) AfterPowerLoss(random *rand.Rand) *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	either := maps.Clone(m.durable)
	maps.Copy(either, m.files)
	after := NewMemory()
	for _, path := range slices.Sorted(maps.Keys(either)) {
		f := m.durable[path]
		if random.IntN(2) == 0 {
			f = m.files[path]
		}
		if f != nil {
			size := f.synced + random.IntN(len(f.data)-f.synced+1)
			after.files[path] = &memoryFile{fs: after, data: slices.Clone(f.data[:size]), synced: size}
		}
	}
	maps.Copy(after.durable, after.files)
	return after
}

// MkdirAll implements FS. Every folder exists.
func (*Memory) MkdirAll(string) error { return nil }

// Create implements FS.
func (m *Memory) Create(path string) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[path] = &memoryFile{fs: m}
	return m.files[path], nil
}

// Open implements FS.
func (m *Memory) Open(path string) (io.ReadCloser, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.files[path]
	if f == nil {
		return nil, notFound("open", path)
	}
	return io.NopCloser(bytes.NewReader(f.data)), nil
}

// List implements FS.
func (m *Memory) List(dir string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	for path := range m.files {
		if filepath.Dir(path) == dir {
			names = append(names, filepath.Base(path))
		}
	}
	slices.Sort(names)
	return names, nil
}

// Rename implements FS.
func (m *Memory) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.files[from] == nil {
		return notFound("rename", from)
	}
	m.files[to] = m.files[from]
	delete(m.files, from)
	return nil
}

// Remove implements FS.
func (m *Memory) Remove(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.files[path] == nil {
		return notFound("remove", path)
	}
	delete(m.files, path)
	return nil
}

// SyncDir implements FS.
func (m *Memory) SyncDir(dir string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.durable, func(path string, _ *memoryFile) bool { return filepath.Dir(path) == dir })
	for path, f := range m.files {
		if filepath.Dir(path) == dir {
			m.durable[path] = f
		}
	}
	return nil
}

// Lock implements FS.
func (m *Memory) Lock(path string) (io.Closer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.locks[path] {
		return nil, ErrLocked
	}
	m.locks[path] = true
	return memoryLock{m, path}, nil
}

type memoryLock struct {
	fs   *Memory
	path string
}

func (l memoryLock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	delete(l.fs.locks, l.path)
	return nil
}

func (f *memoryFile) Write(p []byte) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.data = append(f.data, p...)
	return len(p), nil
}

func (f *memoryFile) Sync() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.synced = len(f.data)
	return nil
}

func (*memoryFile) Close() error { return nil }

func notFound(op, path string) error { return &fs.PathError{Op: op, Path: path, Err: fs.ErrNotExist} }
