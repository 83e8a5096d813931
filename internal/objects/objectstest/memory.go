package objectstest

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"streamctl/internal/objects"
)

// NewMemory returns an empty store that behaves like a bucket. Tests that
// repeat a run for every write are much quicker on it than on a disk that syncs.
func NewMemory() objects.Store {
	return memory{mu: new(sync.Mutex), held: map[string]memoryObject{}}
}

type memory struct {
	mu   *sync.Mutex
	held map[string]memoryObject
	root string
}

type memoryObject struct {
	data     []byte
	modified time.Time
}

func (m memory) String() string { return "memory://" + m.root }

func (m memory) Sub(folder string) (objects.Store, error) {
	m.root = path.Join(m.root, folder)
	return m, objects.CheckFolder(folder)
}

func (memory) MakeFolder(_ context.Context, folder string) error { return objects.CheckFolder(folder) }

// with calls use under the lock, with a name's whole path.
func (m memory) with(ctx context.Context, name string, use func(key string) error) error {
	if err := cmp.Or(objects.CheckName(name), ctx.Err()); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := use(path.Join(m.root, name)); err != nil {
		return &fs.PathError{Op: "use", Path: m.String() + "/" + name, Err: err}
	}
	return nil
}

func (m memory) get(ctx context.Context, name string) (data []byte, err error) {
	err = m.with(ctx, name, func(key string) error {
		object, found := m.held[key]
		if data = object.data; !found {
			return fs.ErrNotExist
		}
		return nil
	})
	return data, err
}

func (m memory) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	data, err := m.get(ctx, name)
	if err != nil {
		return nil, err
	}
	if length < 0 {
		length = int64(len(data))
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), nil
}

func (m memory) Size(ctx context.Context, name string) (int64, error) {
	data, err := m.get(ctx, name)
	return int64(len(data)), err
}

func (m memory) List(ctx context.Context, folder string) ([]objects.Entry, error) {
	if err := cmp.Or(objects.CheckFolder(folder), ctx.Err()); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	prefix, entries := strings.TrimPrefix(path.Join(m.root, folder)+"/", "/"), map[string]objects.Entry{}
	for key, object := range m.held {
		rest, within := strings.CutPrefix(key, prefix)
		if name, _, deeper := strings.Cut(rest, "/"); within && deeper {
			entries[name] = objects.Entry{Name: name, Folder: true}
		} else if within {
			entries[name] = objects.Entry{Name: name, Size: int64(len(object.data)), Modified: object.modified}
		}
	}
	return slices.SortedFunc(maps.Values(entries), func(a, b objects.Entry) int { return strings.Compare(a.Name, b.Name) }), nil
}

func (m memory) Delete(ctx context.Context, name string) error {
	return m.with(ctx, name, func(key string) error {
		delete(m.held, key)
		return nil
	})
}

func (m memory) Replace(ctx context.Context, name string, data []byte) error {
	return m.with(ctx, name, func(key string) error {
		m.held[key] = memoryObject{bytes.Clone(data), time.Now()}
		return nil
	})
}

func (m memory) Create(ctx context.Context, name string) (objects.Writer, error) {
	return &memoryWriter{ctx: ctx, store: m, name: name}, objects.CheckName(name)
}

type memoryWriter struct {
	bytes.Buffer
	ctx       context.Context
	store     memory
	name      string
	discarded bool
}

func (w *memoryWriter) Commit() error {
	return w.store.with(w.ctx, w.name, func(key string) error {
		if w.discarded {
			return fs.ErrClosed
		}
		if _, taken := w.store.held[key]; taken {
			return fs.ErrExist
		}
		w.store.held[key] = memoryObject{w.Bytes(), time.Now()}
		return nil
	})
}

func (w *memoryWriter) Discard() error {
	w.discarded = true
	return nil
}
