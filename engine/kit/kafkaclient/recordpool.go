package kafkaclient

import (
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// RecycledRecords returns the option under which a consumer reuses the messages on which Recycle was
// called. For short messages, they are most of what it allocates. Their keys, values and headers stay valid.
func RecycledRecords() kgo.Opt { return kgo.WithPools(new(recordPool)) }

// recordPool is indexed by the length, in bits, of a slice's capacity.
type recordPool [bits.UintSize + 1]sync.Pool

// GetRecords implements kgo.PoolRecords.
func (p *recordPool) GetRecords(n int) []kgo.Record {
	room := n + n/16 // Full batches differ a little in length.
	if kept, ok := p[bits.Len(uint(room))].Get().(*[]kgo.Record); ok && cap(*kept) >= n {
		return (*kept)[:0]
	}
	return make([]kgo.Record, 0, room)
}

// PutRecords implements kgo.PoolRecords.
func (p *recordPool) PutRecords(records []kgo.Record) {
	p[bits.Len(uint(cap(records)))].Put(&records)
}
