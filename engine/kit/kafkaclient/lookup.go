package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FetchWait is how long a broker may hold a fetch that finds nothing. It is also how long a new partition waits for the fetch in flight.
const FetchWait = 250 * time.Millisecond

// LastValue returns the last committed value of a key in a partition, up to and with an offset, or nil.
// It waits for the transactions that are open before that offset.
func (c *Connection) LastValue(ctx context.Context, log *slog.Logger, topic string, partition int32, key string, upTo int64) ([]byte, error) {
	// A partition that gets a message at each checkpoint is long, and what is wanted is mostly near its end.
	const growth = 256
	for span := int64(growth); ; span *= growth {
		from := max(upTo-span, 0)
		last, err := c.lastValues(ctx, log, topic, partition, func(found []byte) bool { return string(found) == key }, from, upTo)
		if value, found := last[key]; found || err != nil || from == 0 {
			return value, err
		}
	}
}

// lastValues is LastValue for all keys that are wanted, among the messages from an offset on.
func (c *Connection) lastValues(ctx context.Context, log *slog.Logger, topic string, partition int32, wanted func(key []byte) bool, from, upTo int64) (map[string][]byte, error) {
	start := kgo.NewOffset().AtStart()
	if from > 0 {
		start = kgo.NewOffset().At(from) // If the log begins later, the client goes to its start.
	}
	consumer, err := c.Dial(log, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(FetchWait),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: start}}))
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	doing := fmt.Sprintf("reading %s, where another job's open transaction can hold the read up", topic)
	last := map[string][]byte{}
	for reached := false; !reached && err == nil; {
		err = consumer.Ask(ctx, doing, func(ctx context.Context) error {
			fetches := consumer.PollFetches(ctx)
			for m := range fetches.RecordsAll() {
				reached = reached || m.Offset >= upTo
				if m.Offset <= upTo && !m.Attrs.IsControl() && wanted(m.Key) {
					last[string(m.Key)] = m.Value
				}
			}
			return fetches.Err()
		})
	}
	return last, err
}

// EndOffset returns the offset behind the last that a reader of one partition can get.
func (cl *Client) EndOffset(ctx context.Context, topic string, partition int32, isolation kgo.IsolationLevel) (end int64, err error) {
	const latest = -1
	part := kmsg.NewListOffsetsRequestTopicPartition()
	part.Partition, part.Timestamp = partition, latest
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{part}}}
	if isolation == kgo.ReadCommitted() {
		request.IsolationLevel = 1
	}
	err = cl.Ask(ctx, "finding the end of "+topic, func(ctx context.Context) error {
		reply, err := request.RequestWith(ctx, cl)
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return errors.New("the reply leaves the partition out")
		}
		end = reply.Topics[0].Partitions[0].Offset
		return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
	})
	return end, err
}
