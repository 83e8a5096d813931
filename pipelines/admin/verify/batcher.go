package verify

// The most that one request to a server stands for.
const (
	batchRows  = 1000
	batchBytes = 4 << 20
)

// batcher passes items on in batches of those bounds.
type batcher[T any] struct {
	visit func([]T) error
	items []T
	size  int
}

func (b *batcher[T]) add(item T, size int) error {
	if b.items, b.size = append(b.items, item), b.size+size; len(b.items) < batchRows && b.size < batchBytes {
		return nil
	}
	return b.flush()
}

func (b *batcher[T]) flush() error {
	items := b.items
	if b.items, b.size = b.items[:0], 0; len(items) == 0 {
		return nil
	}
	return b.visit(items)
}
