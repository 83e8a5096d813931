package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/jsonvalue"
	"streamctl/internal/kafkaclient"
	"streamctl/internal/nametemplate"
	"streamctl/internal/retry"
)

// What a batch of one message takes at most, besides its key, value and headers.
const (
	messageOverhead = 96
	headerOverhead  = 10
)

// messageMaker turns records into messages that the brokers will take. It
// rejects the others now, because one that is in a checkpoint would block all behind it.
type messageMaker struct {
	config  *sinkConfig
	topics  *kafkaclient.Catalog
	backoff *retry.Backoff

	// The previous record's topic and split, which the next one mostly shares.
	parts   nametemplate.Parts
	topic   *kafkaclient.Topic
	split   string
	lane    int32
	batches int32

	// room is empty, and its capacity takes the JSON of the next messages.
	room       []byte
	reusesRoom bool
}

func newMessageMaker(config *sinkConfig, topics *kafkaclient.Catalog, log *slog.Logger) *messageMaker {
	return &messageMaker{config: config, topics: topics, backoff: retry.New(log, "looking up a topic")}
}

// each passes a message to use for every record that is not rejected. The message is valid
// only during that call, and with reusesRoom so are its bytes.
func (mm *messageMaker) each(ctx context.Context, batch []engine.Record, rejects *engine.Rejects, use func(*kgo.Record) error) error {
	const roomBytes, leastRoom = 32 << 10, 2 << 10
	var m kgo.Record
	mm.batches = (mm.batches + 1) & math.MaxInt32
	for i := range batch {
		r := &batch[i]
		reason, err := mm.aim(ctx, r)
		if reason == nil && err == nil {
			if cap(mm.room) < leastRoom {
				mm.room = make([]byte, 0, roomBytes)
			}
			room := mm.room
			m = kgo.Record{}
			if reason = mm.fill(&m, r); reason == nil {
				err = use(&m)
			}
			if mm.reusesRoom {
				mm.room = room
			}
		}
		if err != nil {
			return err
		}
		if reason != nil {
			rejects.Reject(r, reason)
		}
	}
	return nil
}

// aim finds a record's topic, or the reason to reject it.
func (mm *messageMaker) aim(ctx context.Context, r *engine.Record) (reason, err error) {
	parts := nametemplate.PartsOf(r)
	if mm.topic != nil && parts == mm.parts {
		return nil, nil
	}
	name, reason := mm.config.Topic.Expand(parts)
	if reason != nil {
		return reason, nil
	}
	if reason := checkTopicName(name); reason != nil {
		return fmt.Errorf("%q cannot be used: %w", name, reason), nil
	}
	if name == mm.config.ProgressTopic {
		return fmt.Errorf("%s is the progress topic, which takes no records", name), nil
	}
	mm.parts = parts
	return nil, mm.backoff.Persist(ctx, func() (err error) {
		mm.topic, err = mm.topics.LookUp(ctx, name)
		return err
	})
}

func (mm *messageMaker) fill(m *kgo.Record, r *engine.Record) (err error) {
	switch {
	case r.Op.IsFence() && r.Value.Kind() != value.KindRaw:
		return fmt.Errorf("a topic cannot apply the operation %s; put a convert with to: debezium in front, which makes a message of it", r.Op)
	case r.Key.Missing() && (r.Op == engine.OpUpdate || r.Op == engine.OpDelete):
		return fmt.Errorf("without a key, a reader could not tell which row this %s is for; put a key_by in front", r.Op)
	case r.Key.Missing() && mm.topic.Compacted:
		return fmt.Errorf("topic %s is compacted, and takes no message without a key; put a key_by in front", mm.topic.Name)
	}
	m.Topic = mm.topic.Name
	if m.Key, err = mm.encode(r.Key); err != nil {
		return fmt.Errorf("key: %w", err)
	}
	if r.Op != engine.OpDelete {
		if m.Value, err = mm.encode(r.Value); err != nil {
			return err
		}
	}
	size := messageOverhead + len(m.Key) + len(m.Value)
	for _, h := range r.Headers {
		encoded, err := mm.encode(h.Value)
		if err != nil {
			return fmt.Errorf("header %q: %w", h.Name, err)
		}
		m.Headers = append(m.Headers, kgo.RecordHeader{Key: h.Name, Value: encoded})
		size += headerOverhead + len(h.Name) + len(encoded)
	}
	if size > mm.topic.MostBytes {
		return fmt.Errorf("the message takes up to %d bytes before compression, but topic %s takes %d; raise its max.message.bytes, which counts up to 16 MiB", size, m.Topic, mm.topic.MostBytes)
	}
	if m.Key == nil {
		m.Partition = mm.laneOf(r.Origin.Split)
	}
	if mm.config.Timestamp == "record" && !r.Time.IsZero() {
		m.Timestamp = r.Time
		return mm.topic.CheckTime(r.Time)
	}
	return nil
}

// laneOf returns a number that picks the partition of a message with no key.
func (mm *messageMaker) laneOf(split string) int32 {
	if mm.config.Keyless == "spread" {
		return mm.batches
	}
	if split != mm.split {
		mm.split, mm.lane = split, int32(xxhash.Sum64String(split)&math.MaxInt32)
	}
	return mm.lane
}

// encode leaves bytes as they are, writes structure as JSON, and makes the missing value null.
func (mm *messageMaker) encode(v value.Value) ([]byte, error) {
	switch v.Kind() {
	case value.KindMissing:
		return nil, nil
	case value.KindRaw:
		return kafkaclient.BytesOf(v.Payload()), nil
	default:
		text, err := jsonvalue.Append(slices.Grow(mm.room, len(v.Payload())+len(v.Payload())/8), v)
		mm.room = text[len(text):]
		return slices.Clip(text), err
	}
}
