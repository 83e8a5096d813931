package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"streamctl/checkpoint/versioned"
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
	// Opening is of the first block, and Span the serial of the journal's span that was being written. Older states have neither.
	Opening checksums `json:"opening,omitzero"`
	Span    int64     `json:"span,omitzero"`
}

// appender adds lines to a regular file, which it keeps locked.
type appender struct {
	path engine.Path
	task engine.Task
	log  *slog.Logger

	file    *os.File
	info    fs.FileInfo
	journal *journal
	state   sinkState
	// midLine says that somebody else's last line has no line break.
	midLine  bool
	unsynced bool
	// signed says that the journal names this job as a writer of the file.
	signed bool
}

func openAppender(path engine.Path, from engine.Restored, task engine.Task) (*appender, error) {
	stored := new(sinkState)
	if from.State != nil {
		err := versioned.Decode("state", from.State, stateVersion, stored)
		if err == nil && stored.Content.Length < 0 {
			err = fmt.Errorf("the stored state is %w", versioned.ErrDamaged)
		}
		if err != nil {
			return nil, orReset(err)
		}
	}
	if task.Forgetful {
		task.Feed.Sources = "" // Like one that reads standard input, it never stands for an earlier job.
	}
	a := &appender{path: path, task: task, log: task.Log.With("path", path.Resolved), state: sinkState{Version: stateVersion, Path: path.Given, Span: stored.Span}}
	if stored.Path != path.Given {
		stored = nil
	}
	err := a.open()
	if err == nil {
		a.openJournal()
		err = a.restore(stored, from)
	}
	if err == nil {
		err = a.beginSpan(stored != nil && stored.Content.Length > 0 && stored.Content == a.state.Content)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// mode is that of the files that the sink makes. Dead letters may hold what the pipeline keeps out of its targets.
func (a *appender) mode() fs.FileMode {
	if a.task.GetsLetters {
		return 0o600
	}
	return 0o666
}

func (a *appender) open() (err error) {
	folder := filepath.Dir(a.path.Resolved)
	if err := (vfs.Disk{}).MkdirAll(folder); err != nil {
		return err
	}
	if a.file, err = os.OpenFile(a.path.Resolved, os.O_RDWR|os.O_APPEND|os.O_CREATE, a.mode()); err != nil {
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
	opened, err := stampOf(a.file)
	if err != nil {
		return err
	}
	a.state.Identity = opened.identity
	if err := a.measure(); err != nil {
		return err
	}
	if a.task.GetsLetters && a.info.Mode().Perm()&0o077 != 0 {
		if err := a.file.Chmod(a.info.Mode().Perm() &^ 0o077); err != nil {
			a.log.Warn("others can read this file of dead letters, and the job may not change that", "error", err)
		}
	}
	if a.state.Content.Length > 0 {
		return nil
	}
	// An empty file may be new, and its name must be durable before its content is.
	return vfs.Disk{}.SyncDir(folder)
}

// openJournal does without where the job may write to the file but not to its folder.
func (a *appender) openJournal() {
	var err error
	if a.journal, err = openJournal(realPath(a.path.Resolved), a.info.Mode().Perm()&a.mode()); err != nil {
		a.log.Warn("cannot keep a journal beside the file, so the job cannot tell its own lines from those of others; let nothing else write to it", "error", err)
		a.journal = new(journal)
	}
}

// measure takes whatever the file holds now as the point to go on from.
func (a *appender) measure() (err error) {
	if a.info, err = a.file.Stat(); err != nil {
		return err
	}
	if a.state.Content, err = measure(a.file, a.info.Size()); err != nil {
		return err
	}
	if a.state.Opening, err = openingOf(io.NewSectionReader(a.file, 0, a.info.Size())); err != nil {
		return err
	}
	last := []byte{'\n'}
	if a.info.Size() > 0 {
		_, err = a.file.ReadAt(last, a.info.Size()-1)
	}
	a.midLine, a.unsynced = last[0] != '\n', true
	return err
}

// beginSpan notes that the job writes from the file's end on. wrote says that the file holds its output already.
func (a *appender) beginSpan(wrote bool) error {
	last := a.journal.last()
	// The clock keeps serials rising even if the journal was lost.
	a.state.Span = max(a.state.Span+1, time.Now().UnixNano())
	if last != nil {
		a.state.Span = max(a.state.Span, last.Serial+1)
	}
	a.journal.begin(span{
		Serial: a.state.Span, Lineage: a.task.Lineage, Identity: a.state.Identity, Opening: a.state.Opening, From: a.state.Content.Length, To: a.state.Content.Length,
	}, last != nil && last.Opening.beginLike(&a.state.Opening))
	a.signed = wrote
	if wrote {
		a.journal.sign(&a.task)
	}
	if err := a.journal.save(); err != nil {
		return err
	}
	return a.journal.sync()
}

// keepUp notices rotation, so that lines never go to a file that has left the
// path and a checkpoint never describes content that is gone.
func (a *appender) keepUp() error {
	was := a.state
	info, err := os.Stat(a.path.Resolved)
	switch {
	case errors.Is(err, fs.ErrNotExist) || (err == nil && !os.SameFile(info, a.info)):
		a.log.Warn("the file was moved or deleted while the job ran; going on in a new file at the same path")
		if err = errors.Join(a.file.Sync(), closeFile(&a.file)); err == nil {
			err = a.open()
		}
		if err == nil {
			err = a.keepJournal()
		}
	case err == nil && info.Size() != a.state.Content.Length:
		a.log.Warn("another program changed the file while the job ran; appending to it as it is")
		err = a.measure()
	default:
		return err
	}
	if err == nil {
		err = a.checkNotShortened(&was)
	}
	if err != nil {
		return err
	}
	a.task.RequestCheckpoint() // A restart from the last one could not take back lines that others have followed.
	return a.beginSpan(false)
}

// keepJournal opens the journal again, in case it has gone with the file's folder.
func (a *appender) keepJournal() error {
	old := a.journal
	a.openJournal()
	a.journal.Spans = old.Spans
	return closeFile(&old.file)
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
	length := a.state.Content.Length
	if length < blockSize {
		a.state.Opening.Prefixes = slices.Clone(a.state.Opening.Prefixes) // Earlier spans share it.
		a.state.Opening.extend(length, data[:min(int64(len(data)), blockSize-length)])
	}
	if !a.signed {
		a.journal.sign(&a.task)
		a.signed = true
	}
	s := a.journal.last()
	s.Opening, s.To, s.Pending = a.state.Opening, length+int64(len(data)), true
	if err := a.journal.save(); err != nil {
		return 0, err
	}
	n, err := a.file.Write(data)
	a.state.Content.extend(data[:n])
	a.unsynced = true
	return n, err
}

func (a *appender) settle(barrier engine.Barrier) ([]byte, error) {
	if err := a.keepUp(); err != nil {
		return nil, err
	}
	// The checkpoint before this one is durable, and covers all lines if none has come since.
	if s := a.journal.last(); s.Pending && (barrier.Final || !a.unsynced) {
		s.Pending = false
		if err := a.journal.save(); err != nil {
			return nil, err
		}
	}
	if a.unsynced {
		if err := a.file.Sync(); err != nil {
			return nil, err
		}
		a.unsynced = false
	}
	return json.Marshal(a.state)
}

func (a *appender) Close() error {
	if a.journal == nil {
		return closeFile(&a.file)
	}
	return errors.Join(closeFile(&a.journal.file), closeFile(&a.file))
}
