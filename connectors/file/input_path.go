package file

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"streamctl/engine"
)

// quietPeriod is how long a file that has left its path, and has no successor yet,
// must be left alone before its end is taken for the end of its last record.
const quietPeriod = 5 * time.Second

// pathInput is a split: the file at one path, and those that were there before.
type pathInput struct {
	storedSplit
	reader *reader
	id     string
	// path is as the pipeline spells it. It is empty if paths no longer covers the split, which is kept in case that changes.
	path string
	// home is Place with its links followed.
	home string
	// seen is the file that the last survey saw at the path, which may be another split's.
	seen identity
	// catalogued says that every rotated file which is not in Files has come since the job began to follow the path.
	catalogued bool
	// rotatedName says that the path is itself one that a rotation gives.
	rotatedName bool
}

func (s *pathInput) dormant() bool { return s.path == "" }

func (s *pathInput) name() string {
	if f := s.next(); f != nil && f.path != s.home {
		return f.path
	}
	return s.path
}

// wake makes the stored files ready to be looked for.
func (s *pathInput) wake() error {
	s.Place = s.reader.placeOf(s.path)
	for _, f := range s.Files {
		f.path = filepath.FromSlash(f.Name)
		if f.Name == "" {
			f.path = followLinks(s.Place)
		} else if !filepath.IsAbs(f.path) {
			f.path = filepath.Join(filepath.Dir(s.Place), f.path)
		}
		if err := s.reader.config.adapt(s.id, &f.position); err != nil {
			return err
		}
	}
	return nil
}

func (s *pathInput) encode() ([]byte, error) {
	s.Followed = s.reader.config.followed()
	for _, f := range s.Files {
		if s.dormant() {
			break
		}
		f.Name = f.path
		if f.path == s.Place {
			f.Name = ""
		} else if name, err := filepath.Rel(filepath.Dir(s.Place), f.path); err == nil {
			f.Name = filepath.ToSlash(name)
		}
	}
	return json.Marshal(s.storedSplit)
}

// current returns the file that is read at the path itself, or nil.
func (s *pathInput) current() *trackedFile {
	if f := s.latest(); f != nil && f.path == s.home && !f.Gone {
		return f
	}
	return nil
}

// next returns the oldest file that may have more to read, or nil.
func (s *pathInput) next() *trackedFile {
	for _, f := range s.Files {
		if f.Role == roleRead && !f.caughtUp && (!f.Gone || f.open != nil) {
			return f
		}
	}
	return nil
}

// columnsBefore returns the columns of the last file before f of which rows were read, or nil.
func (s *pathInput) columnsBefore(f *trackedFile) []string {
	for _, earlier := range slices.Backward(s.Files[:slices.Index(s.Files, f)]) {
		if earlier.emitted() > 0 {
			return earlier.Columns
		}
	}
	return nil
}

func (s *pathInput) step(out *engine.Output) (progress, error) {
	r, f := s.reader, s.next()
	if f == nil {
		return ended, nil
	}
	more, err := true, r.openFile(f)
	if err == nil && f.decoder == nil {
		f.decoder, f.fed = r.config.newDecoder(s.id, &f.position, s.columnsBefore(f), r.taskFor(s.path)), f.Read
	}
	if err == nil {
		more, err = f.step(out, r.chunk, r.config.Follow)
	}
	switch {
	case errors.Is(err, errMoved):
		f.doubted, r.stale = true, true
		return ended, r.release(f)
	case err != nil || more:
		return busy, err
	}
	f.caughtUp = true
	if r.task.Once && !f.decoder.final && (f.open.packed || f.fed.Length > f.covered().Length) {
		f.decoder.task.Log.Warn("the file ends in an incomplete record, which follow leaves for the next run", "line", f.Lines+1)
	}
	if f.decoder.final || f.open.packed || !r.endless() || r.openFiles > r.spareDescriptors {
		return busy, r.release(f)
	}
	return busy, nil
}

// glance notes the growth of the file at the path. It reports whether anything else has happened, which takes a survey.
func (s *pathInput) glance() (changed bool, err error) {
	current := s.current()
	now, err := stampAt(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return current != nil, nil
	case err != nil:
		return false, err
	case current == nil:
		return now.identity != s.seen, nil
	case now.untouchedSince(current.Stamp, false):
		return false, nil
	case now.identity != current.Stamp.identity || now.Size <= current.Stamp.Size || !current.begun() || current.retired:
		return true, nil
	}
	current.Stamp, current.caughtUp = now, false
	return false, nil
}

// retire works out which files have come to their end. While its successor is
// empty, the program that writes may still be using a file that has left the path.
func (s *pathInput) retire() {
	succeeded := false
	for _, f := range slices.Backward(s.Files) {
		if f.Role != roleRead {
			continue
		}
		left := f.Gone || f.path != s.home || s.rotatedName
		quiet := time.Since(time.Unix(0, f.Stamp.Modified)) > quietPeriod && (s.rotatedName || s.current() == nil)
		retired := !s.reader.config.Follow || left && (succeeded || quiet)
		if retired && !f.retired && (f.open != nil || f.fed.Length > f.covered().Length) {
			f.caughtUp = false
		}
		f.retired, succeeded = retired, succeeded || f.proof().Length > 0
	}
}

func (s *pathInput) close() (err error) {
	for _, f := range s.Files {
		err = errors.Join(err, s.reader.release(f))
	}
	return err
}
