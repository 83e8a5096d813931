package file

import (
	"errors"
	"io"

	"streamctl/engine"
)

// stdinInput reads standard input on a goroutine, because such a read cannot be
// interrupted. It asks for more only once all complete records have been emitted.
type stdinInput struct {
	stdin   io.Reader
	wake    chan<- struct{}
	decoder *decoder
	chunk   []byte
	// pending delivers the result of the read that is under way, if any.
	pending chan readResult
	// exhausted says that the input has ended and all of it has been emitted.
	exhausted bool
}

type readResult struct {
	n   int
	err error
}

func newStdinInput(r *reader, at *position) *stdinInput {
	return &stdinInput{
		stdin:   &unpacker{packed: r.task.Stdin},
		wake:    r.wake,
		decoder: r.config.newDecoder(stdinPath, at, nil, r.taskFor(stdinPath)),
		chunk:   make([]byte, chunkSize),
	}
}

func (s *stdinInput) name() string { return "standard input" }

func (s *stdinInput) step(out *engine.Output) (progress, error) {
	if s.exhausted {
		return ended, nil
	}
	if s.pending != nil {
		return s.collect()
	}
	if starved, err := s.decoder.emit(out); err != nil || !starved {
		return busy, err
	}
	if s.exhausted = s.decoder.final; s.exhausted {
		return ended, nil
	}
	pending := make(chan readResult, 1)
	s.pending = pending
	go func() {
		n, err := s.stdin.Read(s.chunk)
		pending <- readResult{n, err}
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}()
	return idle, nil
}

func (s *stdinInput) collect() (progress, error) {
	select {
	case result := <-s.pending:
		s.pending = nil
		if err := s.decoder.feed(s.chunk[:result.n]); err != nil {
			return busy, err
		}
		if errors.Is(result.err, io.EOF) {
			return busy, s.decoder.end()
		}
		return busy, result.err
	default:
		return idle, nil
	}
}

// close does not wait for a read that is under way. Its goroutine ends when the read returns.
func (s *stdinInput) close() error {
	unused := len(s.decoder.text.raw.bytes())
	select {
	case result := <-s.pending:
		unused += result.n
	default:
	}
	if unused > 0 && !s.exhausted {
		s.decoder.task.Log.Warn("stopped with bytes taken from standard input that were not emitted; they cannot be read again",
			"bytes", unused, "from_line", s.decoder.at.Lines+1)
	}
	return nil
}
