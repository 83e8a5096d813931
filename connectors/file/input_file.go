package file

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"streamctl/engine"
)

// fileInput reads the file at one path and, under follow, those that take its place.
type fileInput struct {
	reader *reader
	id     string
	path   string
	at     *position
	log    *slog.Logger

	// file is what is being read. After a rotation that is for a while no longer the file at path.
	file    *os.File
	decoder *decoder
	// fed covers the bytes that the decoder has been given.
	fed fingerprint
	// info describes file at the start of its last turn. A turn ends at that
	// size, so that a file which grows fast cannot keep the others waiting.
	info   fs.FileInfo
	inTurn bool
	// retired says that file will not grow any more, so its end ends its last record.
	retired bool
	// vacated says that the file which at describes has left the path.
	vacated bool
}

func newFileInput(r *reader, id, path string, at *position) *fileInput {
	return &fileInput{reader: r, id: id, path: path, at: at, log: r.task.Log.With("path", path)}
}

func (f *fileInput) name() string { return f.path }

func (f *fileInput) step(out *engine.Output) (progress, error) {
	if f.file == nil {
		if err := f.open(); err != nil || f.file == nil {
			return f.rest(), err
		}
	}
	if starved, err := f.decoder.emit(out); err != nil || !starved {
		return busy, err
	}
	switch {
	case f.decoder.final:
		return f.finish()
	case f.retired:
		return busy, f.fill()
	default:
		return f.follow()
	}
}

// rest is the state of an input that has nothing more for now.
func (f *fileInput) rest() progress {
	if f.reader.endless() {
		return idle
	}
	return ended
}

// open finds the file to go on in. It leaves f.file nil if there is none.
func (f *fileInput) open() error {
	switch err := requireFile(f.path); {
	case errors.Is(err, fs.ErrNotExist):
		return f.openMoved()
	case err != nil:
		return err
	}
	if !f.vacated {
		if found, err := f.tryOpen(f.path); err != nil || found {
			return err
		}
	}
	if !f.reader.config.Follow {
		return fmt.Errorf("the file was edited, shortened or replaced after %d records had been read from it; "+
			"put the old content back, give the new file another name, or use streamctl checkpoint reset to read everything again", f.at.emitted())
	}
	if found, err := f.openRotated(); err != nil || found {
		return err
	}
	f.log.Warn("the file was replaced, and the old one is not in its folder; reading the new one from its start, "+
		"without whatever the old one held after the records already read", "records_read", f.at.emitted())
	f.startOver()
	_, err := f.tryOpen(f.path)
	return err
}

// openMoved deals, once, with a path that has no file.
func (f *fileInput) openMoved() error {
	if f.vacated {
		return nil
	}
	f.vacated = true
	if f.reader.config.Follow {
		if found, err := f.openRotated(); err != nil || found {
			return err
		}
	}
	if !f.at.AtEnd {
		f.log.Warn("the file disappeared before it was read to its end; put it back to have the rest read", "records_read", f.at.emitted())
	}
	return nil
}

// tryOpen goes on in the file at path, if that starts with what has been read.
func (f *fileInput) tryOpen(path string) (found bool, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if found, err = f.at.covered().matches(file); !found {
		return false, errors.Join(err, file.Close())
	}
	f.file, f.fed, f.info, f.inTurn = file, f.at.Read, nil, false
	f.retired = !f.reader.config.Follow
	f.decoder = newDecoder(f.id, f.at, f.reader.config.Delimiter, f.log)
	return true, nil
}

// fill gives the decoder the next chunk.
func (f *fileInput) fill() error {
	n, err := f.file.ReadAt(f.reader.chunk, f.fed.Length)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	// Checked after the read, so that the chunk is known to continue what came before it.
	switch same, err := f.fed.matches(f.file); {
	case err != nil:
		return err
	case !same:
		return f.close() // The next open works out what has happened.
	case n > 0:
		f.at.AtEnd = false
		f.fed.extend(f.reader.chunk[:n])
		return f.decoder.feed(f.reader.chunk[:n])
	case f.retired:
		return f.decoder.end()
	default:
		f.inTurn = false
		return nil
	}
}

// follow takes a step in a file that may grow.
func (f *fileInput) follow() (progress, error) {
	if !f.inTurn {
		info, err := f.file.Stat()
		if err != nil {
			return busy, err
		}
		changed := f.info == nil || info.Size() != f.info.Size() || !info.ModTime().Equal(f.info.ModTime())
		f.info, f.inTurn = info, true
		if changed {
			return busy, f.fill()
		}
	}
	if f.fed.Length < f.info.Size() {
		return busy, f.fill()
	}
	f.inTurn, f.at.AtEnd = false, true
	var err error
	if f.retired, err = f.superseded(); err != nil || f.retired {
		return busy, err
	}
	if f.reader.task.Once && f.fed.Length > f.at.covered().Length {
		f.log.Warn("the file ends in an incomplete record, which follow leaves for the next run", "line", f.at.Lines+1)
	}
	return f.rest(), nil
}

// finish leaves a file that has been read to its end.
func (f *fileInput) finish() (progress, error) {
	f.at.AtEnd = true
	if err := f.close(); err != nil || !f.reader.config.Follow {
		return ended, err
	}
	if f.vacated = !isFile(f.path); f.vacated {
		return f.rest(), nil
	}
	f.log.Info("the file was rotated; reading the new one from its start")
	f.startOver()
	return busy, nil
}

func (f *fileInput) startOver() {
	*f.at, f.vacated = startOf(f.at.Format, f.at.Generation+1), false
}

func (f *fileInput) close() error {
	f.decoder = nil
	return closeFile(&f.file)
}
