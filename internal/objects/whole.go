package objects

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
)

// Put creates an object with data, or fails with fs.ErrExist.
func Put(ctx context.Context, s Store, name string, data []byte) error {
	w, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	return finish(w, data)
}

func finish(w Writer, data []byte) error {
	if _, err := w.Write(data); err != nil {
		return cmp.Or(err, w.Discard())
	}
	return w.Commit()
}

// Get returns a whole object.
func Get(ctx context.Context, s Store, name string) ([]byte, error) {
	r, err := s.Open(ctx, name, 0, ToEnd)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}

// ReaderAt reads an object with one request for each call, so give it large buffers.
func ReaderAt(ctx context.Context, s Store, name string) io.ReaderAt {
	return readerAt{ctx, s, name}
}

type readerAt struct {
	ctx   context.Context
	store Store
	name  string
}

func (a readerAt) ReadAt(p []byte, offset int64) (n int, _ error) {
	r, err := a.store.Open(a.ctx, a.name, offset, int64(len(p)))
	if err != nil {
		return 0, err
	}
	// io.ReadFull would report the object's end and a broken connection alike.
	for n < len(p) && err == nil {
		var more int
		more, err = r.Read(p[n:])
		n += more
	}
	if closeErr := r.Close(); closeErr != nil || n == len(p) {
		return n, closeErr
	}
	return n, err
}

// ErrUnconditional reports a server that lets a create overwrite an object.
var ErrUnconditional = errors.New("the server ignores conditional writes")

// CheckConditional makes sure that the server refuses a name that is taken, which some that
// imitate S3 do not. It writes an object named probe-<random> in folder, and deletes it.
func CheckConditional(ctx context.Context, s Store, folder string) error {
	name := path.Join(folder, "probe-"+rand.Text())
	if err := Put(ctx, s, name, []byte("first")); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	err := Put(ctx, s, name, []byte("second"))
	switch {
	case err == nil:
		err = fmt.Errorf("%w (If-None-Match), so two processes could overwrite each other's files; upgrade it, or use another", ErrUnconditional)
	case errors.Is(err, fs.ErrExist):
		err = nil
	}
	return errors.Join(err, s.Delete(ctx, name))
}
