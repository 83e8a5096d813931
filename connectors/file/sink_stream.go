package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"

	"streamctl/engine"
	"streamctl/internal/terminal"
)

// stream is a pipe or a device: what is written cannot be taken back.
type stream struct {
	io.Writer
	release func() error
}

func (stream) settle(engine.Barrier) ([]byte, error) { return nil, nil }

func (s stream) Close() error { return s.release() }

// openStream waits until a named pipe has a reader. The end of ctx ends that wait, and any write to a full pipe.
func openStream(ctx context.Context, path string, log *slog.Logger) (stream, error) {
	for announced := false; ; announced = true {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK, 0)
		if err == nil {
			closeOnce := sync.OnceValue(f.Close)
			stop := context.AfterFunc(ctx, func() { _ = closeOnce() }) // Close reports the result.
			return stream{terminal.Guard(f), func() error { stop(); return closeOnce() }}, nil
		}
		if !errors.Is(err, syscall.ENXIO) || !isPipe(path) {
			return stream{}, err
		}
		if !announced {
			log.Info("waiting for a program to open the pipe for reading", "path", path)
		}
		select {
		case <-ctx.Done():
			return stream{}, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}
