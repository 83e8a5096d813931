package checkpoint

import (
	"context"
	"errors"
	"io"
)

// CopyBlob returns a copy of a blob in another store.
func CopyBlob(ctx context.Context, blob Blob, from, to BlobStore) (Blob, error) {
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
