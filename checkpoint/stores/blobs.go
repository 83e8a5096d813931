package stores

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"

	"streamctl/checkpoint"
	"streamctl/internal/objects"
	"streamctl/internal/retry"
)

type blobStore struct{ lease *lease }

func (b blobStore) Create(ctx context.Context) (checkpoint.BlobWriter, error) {
	name := blobName(b.lease.Owner(), b.lease.blobs.Add(1))
	f, err := b.lease.files.Create(ctx, name)
	if err != nil {
		return nil, b.lease.store.explain(err)
	}
	return &blobWriter{store: b.lease.store, file: f, blob: checkpoint.Blob{Name: name}}, nil
}

func (b blobStore) Open(ctx context.Context, blob checkpoint.Blob) (io.ReadCloser, error) {
	f, err := b.lease.files.Open(ctx, fileOf(blob), 0, objects.ToEnd)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", checkpoint.ErrDamaged, blob.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("unreadable: %w", err)
	}
	return &blobReader{ReadCloser: f, want: blob, got: checkpoint.Blob{Name: blob.Name}}, nil
}

// fileOf keeps a name from a manifest within the task's folder.
func fileOf(blob checkpoint.Blob) string { return filepath.Base(blob.Name) }

func (l *lease) verify(ctx context.Context, blobs []checkpoint.Blob) error {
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

func extend(b *checkpoint.Blob, p []byte) {
	b.Size += int64(len(p))
	b.CRC32C = crc32.Update(b.CRC32C, castagnoli, p)
}

type blobWriter struct {
	store *Store
	file  objects.Writer
	blob  checkpoint.Blob
}

func (w *blobWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	extend(&w.blob, p[:n])
	return n, w.store.explain(err)
}

// Seal takes a name in the way for a lost reply, since nobody else uses it. The
// content is no longer at hand to compare, so the job starts again under new names.
func (w *blobWriter) Seal() (checkpoint.Blob, error) {
	err := w.file.Commit()
	if errors.Is(err, fs.ErrExist) {
		err = retry.Transient(fmt.Errorf("the reply to a write was lost: %w", err))
	}
	return w.blob, w.store.explain(err)
}

func (w *blobWriter) Discard() error { return w.store.explain(w.file.Discard()) }

type blobReader struct {
	io.ReadCloser
	want, got checkpoint.Blob
}

func (r *blobReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	extend(&r.got, p[:n])
	if errors.Is(err, io.EOF) && r.got != r.want {
		err = fmt.Errorf("%w: the checksum of %s does not match", checkpoint.ErrDamaged, r.want.Name)
	}
	return n, err
}
