package hudi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"streamctl/checkpoint"
)

// Each checkpoint gives the open batch a blob, and another sink can bring twenty a second.
const smallBlob, mostSmallBlobs = 256 << 10, 16

// joinSmall returns a batch's blobs with the small ones at the end made into one, once there are enough.
// The first blob always stays: that is how verify knows that the rows of a checkpoint are still waiting.
func joinSmall(ctx context.Context, store checkpoint.BlobStore, held []checkpoint.Blob) ([]checkpoint.Blob, error) {
	first := len(held)
	for first > 1 && held[first-1].Size < smallBlob {
		first--
	}
	if len(held)-first < mostSmallBlobs {
		return held, nil
	}
	w, err := store.Create(ctx)
	if err != nil {
		return nil, err
	}
	for _, blob := range held[first:] {
		if err := copyBlob(ctx, w, store, blob); err != nil {
			return nil, errors.Join(fmt.Errorf("copying the rows in %s of the checkpoint store: %w", blob.Name, err), w.Discard())
		}
	}
	joined, err := w.Seal()
	return append(slices.Clone(held[:first]), joined), err
}

func copyBlob(ctx context.Context, to io.Writer, store checkpoint.BlobStore, blob checkpoint.Blob) error {
	r, err := store.Open(ctx, blob)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, r)
	return errors.Join(err, r.Close())
}
