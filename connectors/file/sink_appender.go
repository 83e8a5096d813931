package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"streamctl/engine"
	"streamctl/internal/vfs"
)

const stateVersion = 1

// sinkState is the stored form of what a file held at a checkpoint.
type sinkState struct {
	Version  int         `json:"version"`
	Path     string      `json:"path"`
	Content  fingerprint `json:"content"`
	Identity identity    `json:"identity"`
}

// identity tells one file from another when there is no content to go by.
type identity struct {
	Inode uint64 `json:"inode"`
	// Born is needed because a new file often gets the inode of one just deleted.
	Born int64 `json:"born"`
}

// appender adds lines to a regular file, which it keeps locked.
type appender struct {
	path engine.Path
	log  *slog.Logger

	file  *os.File
	info  fs.FileInfo
	state sinkState
	// midLine says that somebody else's last line has no line break.
	midLine  bool
	unsynced bool
}

func openAppender(path engine.Path, from engine.Restored, log *slog.Logger) (*appender, error) {
	var stored sinkState
	if from.State != nil && (json.Unmarshal(from.State, &stored) != nil || stored.Version != stateVersion || stored.Content.Length < 0) {
		return nil, errors.New("its state in the checkpoint is in an unknown format; run the version of streamctl that wrote it, or use streamctl checkpoint reset")
	}
	a := &appender{path: path, log: log.With("path", path.Resolved), state: sinkState{Version: stateVersion, Path: path.Given}}
	err := a.open()
	if err == nil && stored.Path == path.Given {
		err = a.restore(stored, from.Drained)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func (a *appender) open() (err error) {
	folder := filepath.Dir(a.path.Resolved)
	if err := (vfs.Disk{}).MkdirAll(folder); err != nil {
		return err
	}
	if a.file, err = os.OpenFile(a.path.Resolved, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666); err != nil {
		return err
	}
	switch locked, err := tryLock(a.file); {
	case errors.Is(err, errors.ErrUnsupported):
		a.log.Warn("the file system has no locks; make sure that nothing else writes to this file")
	case err != nil:
		return fmt.Errorf("taking its lock: %w", err)
	case !locked:
		// In a cluster, a paused worker keeps the lock until it wakes or dies.
		return engine.Passing(errors.New("another sink or job is writing to it; stop that one, or give each a path of its own"))
	}
	if a.state.Identity, err = identify(a.file); err != nil {
		return err
	}
	if err := a.adopt(); err != nil || a.state.Content.Length > 0 {
		return err
	}
	// An empty file may be new, and its name must be durable before its content is.
	return vfs.Disk{}.SyncDir(folder)
}

// adopt takes whatever the file holds now as the point to go on from.
func (a *appender) adopt() (err error) {
	if a.info, err = a.file.Stat(); err != nil {
		return err
	}
	if a.state.Content, err = measure(a.file, a.info.Size()); err != nil {
		return err
	}
	last := []byte{'\n'}
	if a.info.Size() > 0 {
		_, err = a.file.ReadAt(last, a.info.Size()-1)
	}
	a.midLine, a.unsynced = last[0] != '\n', true
	return err
}

// restore removes what was written after the checkpoint, if it is certain that the file is the one of the checkpoint.
func (a *appender) restore(stored sinkState, drained bool) error {
	if stored.Content == a.state.Content {
		return nil
	}
	same, err := stored.Content.matches(a.file)
	if err != nil {
		return err
	}
	switch {
	case drained && a.state.Content.Length == 0:
		a.log.Info("the file was moved aside or emptied while the job was stopped; starting it again")
	case drained:
		a.log.Warn("the file has changed since the job stopped; appending to it as it is")
	case !same || (stored.Content.Length == 0 && stored.Identity != a.state.Identity):
		a.log.Warn("the file was edited or replaced since the last checkpoint; appending to it as it is, so records written after that checkpoint may appear twice")
	default:
		a.log.Info("removing what was written after the last checkpoint", "bytes", a.state.Content.Length-stored.Content.Length)
		// By name, because Windows cannot shorten a file through a handle that appends.
		if err := os.Truncate(a.path.Resolved, stored.Content.Length); err != nil {
			return err
		}
		return a.adopt()
	}
	return nil
}

// keepUp notices rotation, so that lines never go to a file that has left the
// path and a checkpoint never describes content that is gone.
func (a *appender) keepUp() error {
	info, err := os.Stat(a.path.Resolved)
	switch {
	case errors.Is(err, fs.ErrNotExist) || (err == nil && !os.SameFile(info, a.info)):
		a.log.Warn("the file was moved or deleted while the job ran; going on in a new file at the same path")
		if err := errors.Join(a.file.Sync(), a.Close()); err != nil {
			return err
		}
		return a.open()
	case err == nil && info.Size() != a.state.Content.Length:
		a.log.Warn("another program changed the file while the job ran; appending to it as it is")
		return a.adopt()
	default:
		return err
	}
}

func (a *appender) Write(lines []byte) (int, error) {
	if err := a.keepUp(); err != nil {
		return 0, err
	}
	if a.midLine {
		if _, err := a.append([]byte{'\n'}); err != nil {
			return 0, err
		}
		a.midLine = false
	}
	return a.append(lines)
}

func (a *appender) append(data []byte) (int, error) {
	n, err := a.file.Write(data)
	a.state.Content.extend(data[:n])
	a.unsynced = true
	return n, err
}

func (a *appender) settle() ([]byte, error) {
	if err := a.keepUp(); err != nil {
		return nil, err
	}
	if a.unsynced {
		if err := a.file.Sync(); err != nil {
			return nil, err
		}
		a.unsynced = false
	}
	return json.Marshal(a.state)
}

func (a *appender) Close() error { return closeFile(&a.file) }
