package keyedstate

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"streamctl/internal/pebblelog"
)

const folderPrefix = "streamctl-state-"

// Space is the memory and the disk that the subtasks of one operator share.
// What it keeps on disk is a working copy, which each start builds anew from the checkpoint.
type Space struct {
	parent string
	log    *slog.Logger
	slots  int
	// Per subtask: how much of the rows stays in memory, and how many changes are gathered before they are logged.
	// The filter of the keys on disk gets as much memory as the changes.
	memoryBytes, changeBytes int

	mu     sync.Mutex
	folder string
	db     *pebble.DB
	// users is the number of subtasks that have gone to disk.
	users int
}

// NewSpace returns a space that makes its folder in parent, once it needs one. An empty parent is the system's temporary folder.
// The operator has one space in each of its slots, which may all be in this process.
func NewSpace(parent string, subtasks, slots int, log *slog.Logger) *Space {
	const memoryBytes, changeBytes = 64 << 20, 16 << 20
	if parent == "" {
		parent = os.TempDir()
	}
	return &Space{parent: parent, log: log, slots: slots, memoryBytes: memoryBytes / subtasks / slots, changeBytes: changeBytes / subtasks / slots}
}

func (s *Space) openDisk() (*diskRows, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		if err := s.create(); err != nil {
			return nil, fmt.Errorf("the state has outgrown its memory, and cannot go to disk: %w; set checkpoint.working_dir to a local folder with room", err)
		}
		s.log.Info("the state has outgrown its memory, and goes to disk", "folder", s.folder)
	}
	s.users++
	return &diskRows{db: s.db, subtask: byte(s.users), stored: make(keyFilter, s.changeBytes/8)}, nil
}

func (s *Space) create() (err error) {
	if err := os.MkdirAll(s.parent, 0o750); err != nil {
		return err
	}
	if err := removeAbandoned(s.parent); err != nil {
		s.log.Warn("the working copy of an earlier run's state could not be removed", "error", err)
	}
	if s.folder, err = os.MkdirTemp(s.parent, folderPrefix); err != nil {
		return err
	}
	options := &pebble.Options{
		FormatMajorVersion: pebble.FormatNewest, DisableWAL: true, FS: unsyncedFS{vfs.Default},
		Logger:    pebblelog.Logger{Log: s.log, Prefix: "the state's working copy: "},
		CacheSize: int64(max(64/s.slots, 8)) << 20, MemTableSize: uint64(max(16/s.slots, 2)) << 20,
		L0CompactionThreshold: 8, L0StopWritesThreshold: 32, LBaseMaxBytes: 256 << 20,
	}
	for level := range options.Levels {
		options.Levels[level].FilterPolicy = bloom.FilterPolicy(10)
	}
	s.db, err = pebble.Open(s.folder, options)
	return err
}

// removeAbandoned removes the folders that killed processes have left: those whose lock is free.
func removeAbandoned(parent string) error {
	entries, err := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), folderPrefix) {
			continue
		}
		folder := filepath.Join(parent, entry.Name())
		// A database takes its lock before it writes a manifest, so one without is still being made.
		if made, _ := fs.Glob(os.DirFS(folder), "MANIFEST-*"); len(made) == 0 { // The pattern is valid.
			continue
		}
		if lock, held := pebble.LockDirectory(folder, vfs.Default); held == nil {
			err = errors.Join(err, lock.Close(), os.RemoveAll(folder))
		}
	}
	return err
}

// Close removes the working copy. No State of the space may be in use.
func (s *Space) Close() (err error) {
	if s.db != nil {
		err = s.db.Close()
	}
	if s.folder != "" {
		err = errors.Join(err, os.RemoveAll(s.folder))
	}
	return err
}
