// Package scratch keeps sorted entries on disk while a command runs, so that its memory does not grow with its input.
//
// This package is not a stable API.
package scratch

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"streamctl/internal/pebblelog"
)

// Folder is a temporary database. Neither it nor its shelves are safe for concurrent use.
type Folder struct {
	path    string
	db      *pebble.DB
	shelves uint64
}

// Open makes a folder in parent, or for the empty text in the system's temporary folder.
func Open(parent, prefix string, log *slog.Logger) (*Folder, error) {
	path, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return nil, fmt.Errorf("%w; set checkpoint.working_dir to a folder that this user may write to", err)
	}
	options := &pebble.Options{
		DisableWAL: true, NoSyncOnClose: true, Logger: pebblelog.Logger{Log: log},
		CacheSize: 96 << 20, MemTableSize: 16 << 20, L0CompactionThreshold: 8, L0StopWritesThreshold: 32, LBaseMaxBytes: 256 << 20,
	}
	for level := range options.Levels {
		options.Levels[level].FilterPolicy = bloom.FilterPolicy(10)
	}
	db, err := pebble.Open(path, options)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	return &Folder{path: path, db: db}, nil
}

// Close removes the folder.
func (f *Folder) Close() error { return errors.Join(f.db.Close(), os.RemoveAll(f.path)) }

// Shelf is a set of entries with keys of its own.
type Shelf struct {
	db     *pebble.DB
	prefix string
	// key is room for the prefix and a key.
	key []byte
}

// NewShelf returns an empty shelf.
func (f *Folder) NewShelf() *Shelf {
	f.shelves++
	return &Shelf{db: f.db, prefix: fmt.Sprintf("%x/", f.shelves)}
}

func (s *Shelf) locate(key string) []byte {
	s.key = append(append(s.key[:0], s.prefix...), key...)
	return s.key
}

// bounds uses that "0" follows "/".
func (s *Shelf) bounds() (first, end []byte) {
	return []byte(s.prefix), []byte(s.prefix[:len(s.prefix)-1] + "0")
}

// Get returns the empty text if there is no such entry.
func (s *Shelf) Get(key string) (string, error) {
	stored, closer, err := s.db.Get(s.locate(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	content := string(stored)
	return content, closer.Close()
}

// Put stores a copy of content. Empty content removes the entry.
func (s *Shelf) Put(key string, content []byte) error {
	if len(content) == 0 {
		return s.db.Delete(s.locate(key), pebble.NoSync)
	}
	return s.db.Set(s.locate(key), content, pebble.NoSync)
}

// Clear removes all entries.
func (s *Shelf) Clear() error {
	first, end := s.bounds()
	return s.db.DeleteRange(first, end, pebble.NoSync)
}

// Each passes on the entries that exist at the call, in the order of their keys.
func (s *Shelf) Each(visit func(key, content string) error) (err error) {
	first, end := s.bounds()
	entries, err := s.db.NewIter(&pebble.IterOptions{LowerBound: first, UpperBound: end})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, entries.Close()) }()
	for more := entries.First(); more; more = entries.Next() {
		content, err := entries.ValueAndErr()
		if err != nil {
			return err
		}
		if err := visit(string(entries.Key()[len(first):]), string(content)); err != nil {
			return err
		}
	}
	return nil
}
