package kafkaclient

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// These bound the messages that a producer holds.
	bufferedBytes, bufferedMessages = 16 << 20, 22_000
	slabMessages                    = 256
)

// Producer sends messages without waiting for each, and remembers the first that fails.
// Only one goroutine at a time may send.
type Producer struct {
	*Client
	// slab is where the next messages go. It is nil when a new one is needed.
	slab *slab
	// spare holds slabs whose messages have all been settled.
	spare   chan *slab
	failure atomic.Pointer[error]
}

// slab is room for messages. It passes between the sender and the library's goroutine
// as a whole, which spares the cores a hand-over per message.
type slab struct {
	used     int
	settle   func(*kgo.Record, error)
	messages [slabMessages]kgo.Record
	settled  atomic.Int32
}

// NewProducer does not wait for a broker.
func NewProducer(topics *Catalog, more ...kgo.Opt) (*Producer, error) {
	cl, err := topics.config.Dial(topics.log, append(topics.producerOptions(), more...)...)
	if err != nil {
		return nil, err
	}
	cl.WarnOfOutages()
	return &Producer{Client: cl, spare: make(chan *slab, bufferedMessages/slabMessages)}, nil
}

func (p *Producer) takeSlab() *slab {
	select {
	case s := <-p.spare:
		return s
	default:
	}
	s := new(slab)
	s.settle = func(m *kgo.Record, err error) {
		if err != nil {
			const longestKey = 100
			doing := fmt.Sprintf("writing a message of %d bytes with the key %q to %s", len(m.Value), m.Key[:min(len(m.Key), longestKey)], m.Topic)
			p.failure.CompareAndSwap(nil, new(p.Explain(doing, err)))
		}
		m.Key, m.Value, m.Headers = nil, nil, nil // They may be part of a large buffer.
		if s.settled.Add(1) < slabMessages {
			return
		}
		s.used = 0
		s.settled.Store(0)
		select {
		case p.spare <- s:
		default:
		}
	}
	return s
}

// Send takes a copy of m, stamped with now unless it has a time. It blocks
// while the buffer is full, and returns the failure of any earlier message.
func (p *Producer) Send(ctx context.Context, m *kgo.Record, now time.Time) error {
	if p.slab == nil {
		p.slab = p.takeSlab()
	}
	s := p.slab
	own := &s.messages[s.used]
	if s.used++; s.used == slabMessages {
		p.slab = nil
	}
	if *own = *m; own.Timestamp.IsZero() {
		own.Timestamp = now
	}
	p.Produce(ctx, own, s.settle)
	return p.failed()
}

// Flush returns nil only if every message so far was acknowledged. The library's own Flush does not tell.
func (p *Producer) Flush(ctx context.Context) error {
	if err := p.Client.Flush(ctx); err != nil {
		return p.Explain("writing messages", err)
	}
	return p.failed()
}

func (p *Producer) failed() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (c *Catalog) producerOptions() []kgo.Opt {
	codec := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[c.config.Compression]
	partitioner := kgo.BasicConsistentPartitioner(partitionerFor)
	if c.config.ChoosesPartitions {
		partitioner = kgo.ManualPartitioner()
	}
	return []kgo.Opt{
		kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytesFn(c.batchLimit),
		kgo.MaxBufferedBytes(bufferedBytes), kgo.MaxBufferedRecords(bufferedMessages), kgo.RecordPartitioner(partitioner),
	}
}

// partitionerFor hashes keys as Kafka's Java client does. A message with no key brings a number of its own.
func partitionerFor(topic string) func(*kgo.Record, int) int {
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return func(m *kgo.Record, partitions int) int {
		if m.Key != nil {
			return byKey.Partition(m, partitions)
		}
		return int(m.Partition) % partitions
	}
}
