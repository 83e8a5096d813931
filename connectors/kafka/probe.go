package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamctl/engine"
)

// passEmptyStretches moves positions over offsets that hold no message to
// deliver. The end of a log can be aborted or compacted away, and the library
// then passes it without a word. Silence alone never counts as the end.
func (r *reader) passEmptyStretches(ctx context.Context) error {
	for _, p := range r.unfinished() {
		next, err := r.firstToDeliver(ctx, p)
		if engine.IsPassing(err) {
			r.task.Log.Debug("looking at a silent partition failed", "error", err)
			return nil
		}
		if err != nil {
			return err
		}
		if err := r.checkHole(ctx, p, p.Next, min(next, p.end)); err != nil {
			return err
		}
		p.Next = max(p.Next, min(next, p.end))
	}
	return nil
}

// tryEachTopic makes one fetch per topic, which shows whether this user may read it.
func (r *reader) tryEachTopic(ctx context.Context) error {
	for _, p := range r.partitions {
		if p.number == 0 {
			if _, err := r.firstToDeliver(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// firstToDeliver fetches once, and returns an offset before which nothing is left to deliver.
func (r *reader) firstToDeliver(ctx context.Context, p *partition) (next int64, err error) {
	topics, err := r.client.DescribeTopics(ctx, p.topic)
	if err != nil {
		return 0, err
	}
	const fetchBytes = 1 << 20
	messages, next, err := r.fetch(ctx, topics[p.topic], p, position{Next: p.Next, Epoch: noEpoch}, fetchBytes)
	if i := slices.IndexFunc(messages, isData); i >= 0 {
		next = messages[i].Offset
	}
	return next, err
}

func isData(m *kgo.Record) bool { return !m.Attrs.IsControl() }

// fetch asks the leader directly, without waiting, and also returns the offset to ask for next.
// It gives nothing if the log has diverged from the position's epoch.
func (r *reader) fetch(ctx context.Context, topic kadm.TopicDetail, p *partition, at position, bytes int32) (messages []*kgo.Record, next int64, err error) {
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.LastFetchedEpoch, part.PartitionMaxBytes = p.number, at.Next, at.Epoch, bytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes, request.Topics = bytes, []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	if r.config.Isolation == readCommitted {
		request.IsolationLevel = 1
	}
	err = r.client.Ask(ctx, "reading "+p.split, func(ctx context.Context) error {
		reply, err := request.RequestWith(ctx, r.client.Broker(int(topic.Partitions[p.number].Leader)))
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return errors.Join(errors.New("the reply leaves the partition out"), kerr.ErrorForCode(reply.ErrorCode))
		}
		options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: at.Next, IsolationLevel: r.config.isolation(), Topic: p.topic, Partition: p.number}
		var fetched kgo.FetchPartition
		fetched, next = kgo.ProcessFetchPartition(options, &reply.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		messages = fetched.Records
		return fetched.Err
	})
	return messages, next, err
}
