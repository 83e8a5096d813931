package replay

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"

	"streamctl/engine"
	"streamctl/engine/kit/recordcodec"
	"streamctl/engine/kit/staging"
)

// spool keeps records in a temporary file, framed as a staged segment is.
type spool struct {
	file    *os.File
	writer  *bufio.Writer
	encoder recordcodec.Encoder
	// reader is nil until the first read, after which nothing is added.
	reader  *staging.Reader
	decoder recordcodec.Decoder
}

// newSpool uses the system's temporary folder if dir is empty or missing.
func newSpool(dir string) (*spool, error) {
	const pattern = "streamctl-replay-"
	file, err := os.CreateTemp(dir, pattern)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = os.CreateTemp("", pattern)
	}
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // Where that works, even a kill leaves nothing behind. Elsewhere close removes it.
	return &spool{file: file, writer: bufio.NewWriter(file)}, nil
}

func (s *spool) add(r *engine.Record) error {
	entry := s.encoder.Append(nil, r)
	_, err := s.writer.Write(staging.AppendEntry(nil, entry))
	return err
}

// read returns the next records, and none at the end.
func (s *spool) read() (batch []engine.Record, _ error) {
	const mostBytes = 1 << 20
	if s.reader == nil {
		if err := s.writer.Flush(); err != nil {
			return nil, err
		}
		if _, err := s.file.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		s.reader = staging.NewReader(s.file, math.MaxInt)
	}
	for bytes := 0; len(batch) < rereadBatch && bytes < mostBytes; {
		entry, err := s.reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		r, err := s.decoder.Decode(string(entry))
		if err != nil {
			return nil, err
		}
		batch, bytes = append(batch, r), bytes+len(entry)
	}
	return batch, nil
}

func (s *spool) close() error {
	closeErr := s.file.Close()
	if err := os.Remove(s.file.Name()); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(closeErr, err)
	}
	return closeErr
}
