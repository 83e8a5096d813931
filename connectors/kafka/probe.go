package kafka

import (
	"context"
	"errors"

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
	err = r.client.Ask(ctx, "reading "+p.split, func(ctx context.Context) error {
		reply, err := r.fetchRequest(topics[p.topic], p).RequestWith(ctx, r.client.Broker(int(topics[p.topic].Partitions[p.number].Leader)))
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return errors.Join(errors.New("the reply leaves the partition out"), kerr.ErrorForCode(reply.ErrorCode))
		}
		options := kgo.ProcessFetchPartitionOpts{Offset: p.Next, IsolationLevel: r.config.isolation(), Topic: p.topic, Partition: p.number}
		var fetched kgo.FetchPartition
		if fetched, next = kgo.ProcessFetchPartition(options, &reply.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil); len(fetched.Records) > 0 {
			next = fetched.Records[0].Offset
		}
		return fetched.Err
	})
	return next, err
}

func (r *reader) fetchRequest(details kadm.TopicDetail, p *partition) *kmsg.FetchRequest {
	const fetchBytes = 1 << 20
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = p.number, p.Next, fetchBytes
	topic := kmsg.NewFetchRequestTopic()
	topic.Topic, topic.TopicID, topic.Partitions = p.topic, details.ID, []kmsg.FetchRequestTopicPartition{part}
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes, request.Topics = fetchBytes, []kmsg.FetchRequestTopic{topic}
	if r.config.Isolation == readCommitted {
		request.IsolationLevel = 1
	}
	return request
}
