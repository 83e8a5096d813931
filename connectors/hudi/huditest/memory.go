package huditest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"streamctl/internal/objects"
)

// Memory returns an empty table that is kept in memory, for tests that a disk would make slow.
func Memory(t testing.TB) Table { return Table{t, &memory{files: map[string]stored{}}} }

type memory struct {
	mu    sync.Mutex
	files map[string]stored
}

type stored struct {
	data     []byte
	modified time.Time
}

func (*memory) String() string { return "/memory/items" }

func (*memory) MakeFolder(context.Context, string) error { return nil }

func (m *memory) Sub(folder string) (objects.Store, error) {
	if folder != "" {
		return nil, errors.ErrUnsupported
	}
	return m, nil
}

func (m *memory) put(name string, data []byte, replace bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.files[name]; taken && !replace {
		return fs.ErrExist
	}
	m.files[name] = stored{data, time.Now()}
	return nil
}

func (m *memory) get(name string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f, found := m.files[name]
	if !found {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	return f.data, nil
}

func (m *memory) Create(_ context.Context, name string) (objects.Writer, error) {
	return &memoryWriter{store: m, name: name}, objects.CheckName(name)
}

func (m *memory) Replace(_ context.Context, name string, data []byte) error {
	return m.put(name, data, true)
}

func (m *memory) Open(_ context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	data, err := m.get(name)
	if length == objects.ToEnd {
		length = int64(len(data))
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), err
}

func (m *memory) Size(_ context.Context, name string) (int64, error) {
	data, err := m.get(name)
	return int64(len(data)), err
}

func (m *memory) Delete(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.files, name)
	return nil
}

func (m *memory) List(_ context.Context, folder string) ([]objects.Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	prefix, entries := strings.TrimPrefix(folder+"/", "/"), map[string]objects.Entry{}
	for name, f := range m.files {
		rest, within := strings.CutPrefix(name, prefix)
		if first, _, isFolder := strings.Cut(rest, "/"); within && isFolder {
			entries[first] = objects.Entry{Name: first, Folder: true}
		} else if within {
			entries[first] = objects.Entry{Name: first, Size: int64(len(f.data)), Modified: f.modified}
		}
	}
	return slices.SortedFunc(maps.Values(entries), func(a, b objects.Entry) int { return strings.Compare(a.Name, b.Name) }), nil
}

type memoryWriter struct {
	bytes.Buffer
	store *memory
	name  string
}

func (w *memoryWriter) Commit() error { return w.store.put(w.name, w.Bytes(), false) }

func (*memoryWriter) Discard() error { return nil }
