package staging

import (
	"context"

	"streamctl/checkpoint"
)

// Buffer writes one blob after another, in pieces of a good size. The zero value is ready.
type Buffer struct {
	// Data is what has yet to be written. The caller appends to it.
	Data []byte

	blob checkpoint.BlobWriter // nil until there is something to write
}

// Spill writes Data to the open blob if enough has gathered.
func (b *Buffer) Spill(ctx context.Context, blobs checkpoint.BlobStore) error {
	if len(b.Data) < bufferSize {
		return nil
	}
	return b.writeOut(ctx, blobs)
}

func (b *Buffer) writeOut(ctx context.Context, blobs checkpoint.BlobStore) (err error) {
	if b.blob == nil {
		if b.blob, err = blobs.Create(ctx); err != nil {
			return err
		}
	}
	_, err = b.blob.Write(b.Data)
	b.Data = b.Data[:0]
	return err
}

// Seal ends the open blob and returns it, or none if nothing was added.
func (b *Buffer) Seal(ctx context.Context, blobs checkpoint.BlobStore) ([]checkpoint.Blob, error) {
	if b.blob == nil && len(b.Data) == 0 {
		return nil, nil
	}
	if err := b.writeOut(ctx, blobs); err != nil {
		return nil, err
	}
	blob, err := b.blob.Seal()
	b.blob = nil
	if err != nil {
		return nil, err
	}
	return []checkpoint.Blob{blob}, nil
}

// Discard drops the open blob, which no checkpoint names.
func (b *Buffer) Discard() error {
	if b.blob == nil {
		return nil
	}
	return b.blob.Discard()
}
