package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob"

	"streamctl/internal/objects"
)

const pageSize = 1000

// bucket is a folder in a bucket.
type bucket struct {
	blobs    *blob.Bucket
	location objects.Location
	// patience is how long one call may take. The SDKs would wait for a silent server for ever.
	patience    time.Duration
	beforeWrite func(as func(any) bool) error
	// rewritten holds the characters that the driver would store as something else.
	rewritten string
}

func (b *bucket) String() string { return b.location.String() }

func (b *bucket) key(name string) (string, error) {
	if err := objects.CheckName(name); err != nil {
		return "", err
	}
	return b.folderKey(name)
}

func (b *bucket) folderKey(folder string) (string, error) {
	if err := objects.CheckFolder(folder); err != nil {
		return "", err
	}
	key := path.Join(b.location.Folder, folder)
	if strings.ContainsAny(key, b.rewritten) {
		return "", fmt.Errorf("%q is %w: %s:// cannot keep any of %s in one", key, objects.ErrBadName, b.location.Scheme, b.rewritten)
	}
	return key, nil
}

func (b *bucket) Sub(folder string) (_ objects.Store, err error) {
	sub := *b
	if sub.location.Folder, err = b.folderKey(folder); err != nil {
		return nil, err
	}
	return &sub, nil
}

func (b *bucket) MakeFolder(_ context.Context, folder string) error {
	_, err := b.folderKey(folder)
	return err
}

func (b *bucket) Size(ctx context.Context, name string) (size int64, _ error) {
	key, err := b.key(name)
	if err != nil {
		return 0, err
	}
	r := b.begin(ctx, "read", key)
	defer r.end()
	err = r.do(func() error {
		attributes, err := b.blobs.Attributes(r.ctx, key)
		if err == nil {
			size = attributes.Size
		}
		return err
	})
	return size, err
}

func (b *bucket) Delete(ctx context.Context, name string) error {
	key, err := b.key(name)
	if err != nil {
		return err
	}
	r := b.begin(ctx, "delete", key)
	defer r.end()
	if err := r.do(func() error { return b.blobs.Delete(r.ctx, key) }); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (b *bucket) List(ctx context.Context, folder string) ([]objects.Entry, error) {
	prefix, err := b.folderKey(folder)
	if err != nil {
		return nil, err
	}
	r := b.begin(ctx, "list", prefix)
	defer r.end()
	if prefix != "" {
		prefix += "/"
	}
	var entries []objects.Entry
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		err := r.do(func() (err error) {
			page, token, err = b.blobs.ListPage(r.ctx, token, pageSize, &blob.ListOptions{Prefix: prefix, Delimiter: "/"})
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, o := range page {
			// Other tools mark a folder with an object of the folder's own name.
			if name := strings.TrimSuffix(strings.TrimPrefix(o.Key, prefix), "/"); name != "" {
				entries = append(entries, objects.Entry{Name: name, Folder: o.IsDir, Size: o.Size, Modified: o.ModTime})
			}
		}
	}
	slices.SortFunc(entries, func(a, b objects.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}

func (b *bucket) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	key, err := b.key(name)
	if err != nil {
		return nil, err
	}
	r := &reader{request: b.begin(ctx, "read", key)}
	err = r.do(func() (err error) {
		r.blob, err = b.blobs.NewRangeReader(r.ctx, key, offset, length, nil)
		return err
	})
	if err == nil {
		return r, nil
	}
	r.end()
	if errors.Is(err, errPastEnd) {
		return io.NopCloser(strings.NewReader("")), nil
	}
	return nil, err
}

type reader struct {
	*request
	blob *blob.Reader
}

func (r *reader) Read(p []byte) (n int, err error) {
	err = r.do(func() (err error) {
		n, err = r.blob.Read(p)
		return err
	})
	return n, err
}

func (r *reader) Close() error {
	defer r.end()
	return r.do(r.blob.Close)
}

func (b *bucket) Create(ctx context.Context, name string) (objects.Writer, error) {
	return b.create(ctx, name, true)
}

func (b *bucket) Replace(ctx context.Context, name string, data []byte) error {
	w, err := b.create(ctx, name, false)
	if err != nil {
		return err
	}
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Commit()
}

func (b *bucket) create(ctx context.Context, name string, ifAbsent bool) (objects.Writer, error) {
	key, err := b.key(name)
	if err != nil {
		return nil, err
	}
	w := &writer{request: b.begin(ctx, "write", key)}
	err = w.do(func() (err error) {
		w.blob, err = b.blobs.NewWriter(w.ctx, key, &blob.WriterOptions{
			IfNotExist: ifAbsent, ContentType: "application/octet-stream", BufferSize: partSize, MaxConcurrency: 1, BeforeWrite: b.beforeWrite,
		})
		return err
	})
	if err != nil {
		w.end()
		return nil, err
	}
	return w, nil
}

type writer struct {
	*request
	blob *blob.Writer
	// closed is the error of every call once the object is committed or abandoned.
	closed error
}

// Write hands over a part at a time, so that patience applies to each.
func (w *writer) Write(p []byte) (n int, _ error) {
	for part := range slices.Chunk(p, partSize) {
		if w.closed != nil {
			break
		}
		err := w.do(func() error {
			written, err := w.blob.Write(part)
			n += written
			return err
		})
		if err != nil {
			w.abandon(err)
		}
	}
	return n, w.closed
}

func (w *writer) Commit() error {
	if w.closed != nil {
		return w.closed
	}
	defer w.end()
	w.closed = fs.ErrClosed
	return w.do(w.blob.Close)
}

func (w *writer) Discard() error {
	if w.closed == nil {
		w.abandon(fs.ErrClosed)
	}
	return nil
}

func (w *writer) abandon(reason error) {
	w.closed = reason
	w.end()
	_ = w.blob.Close() // With its context ended, it stores nothing and reports just that.
}
