package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"

	"streamctl/internal/vfs"
)

type folderBlobs struct{ lease *folderLease }

// Create puts the owner token in the name, so that no name is ever used twice.
func (b folderBlobs) Create(context.Context) (BlobWriter, error) {
	name := fmt.Sprintf("%s%d-%d", blobPrefix, b.lease.owner, b.lease.blobs.Add(1))
	f, err := b.lease.fs.Create(b.lease.path(name))
	if err != nil {
		return nil, b.lease.store.explain(err)
	}
	return &blobWriter{lease: b.lease, file: f, blob: Blob{Name: name}}, nil
}

func (b folderBlobs) Open(_ context.Context, blob Blob) (io.ReadCloser, error) {
	f, err := b.lease.fs.Open(b.lease.path(filepath.Base(blob.Name)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", ErrDamaged, blob.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("unreadable: %w", err)
	}
	return &blobReader{ReadCloser: f, want: blob, got: Blob{Name: blob.Name}}, nil
}

func (l *folderLease) verify(ctx context.Context, blobs []Blob) error {
	for _, blob := range blobs {
		r, err := l.Blobs().Open(ctx, blob)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, r)
		if err := errors.Join(err, r.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (b *Blob) extend(p []byte) {
	b.Size += int64(len(p))
	b.CRC32C = crc32.Update(b.CRC32C, castagnoli, p)
}

type blobWriter struct {
	lease *folderLease
	file  vfs.File
	blob  Blob
}

func (w *blobWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.blob.extend(p[:n])
	return n, w.lease.store.explain(err)
}

func (w *blobWriter) Seal() (Blob, error) {
	return w.blob, w.lease.store.explain(errors.Join(w.file.Sync(), w.file.Close()))
}

func (w *blobWriter) Discard() error {
	return w.lease.store.explain(errors.Join(w.file.Close(), w.lease.remove(w.blob.Name)))
}

type blobReader struct {
	io.ReadCloser
	want, got Blob
}

func (r *blobReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.got.extend(p[:n])
	if errors.Is(err, io.EOF) && r.got != r.want {
		err = fmt.Errorf("%w: the checksum of %s does not match", ErrDamaged, r.want.Name)
	}
	return n, err
}
