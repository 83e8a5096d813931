package durable

import (
	"context"
	"errors"
	"io"

	"streamctl/checkpoint"
)

// CopyBlob returns a copy of a blob in another store.
func CopyBlob(ctx context.Context, blob checkpoint.Blob, from, to checkpoint.BlobStore) (checkpoint.Blob, error) {
	source, err := from.Open(ctx, blob)
	if err != nil {
		return blob, err
	}
	target, err := to.Create(ctx)
	if err != nil {
		return blob, errors.Join(err, source.Close())
	}
	_, err = io.Copy(target, source)
	if err := errors.Join(err, source.Close()); err != nil {
		return blob, errors.Join(err, target.Discard())
	}
	return target.Seal()
}
