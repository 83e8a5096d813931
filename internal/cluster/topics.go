package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"streamctl/engine"
	"streamctl/internal/kafkaclient"
	"streamctl/internal/retry"
)

type topic struct {
	name       string
	partitions int
	settings   map[string]*string
}

func (d *deployed) topics() []topic {
	topics := []topic{
		{d.tasksTopic(), len(d.layout.tasks()), kafkaclient.Compacted()},
		{d.progressTopic(), 1, kafkaclient.Compacted()},
	}
	for _, stage := range d.layout.Stages {
		if stage.Inputs != nil {
			// Nothing expires: each task trims what it has read. A broker frees the disk a segment at a time.
			topics = append(topics, topic{d.topicOf(stage), stage.Slots, map[string]*string{
				"cleanup.policy": new("delete"), "retention.ms": new("-1"), "retention.bytes": new("-1"),
				"segment.bytes": new("67108864"), "max.message.bytes": new("1048588"),
			}})
		}
	}
	return topics
}

// createTopics asks for three replicas where there are enough brokers, whatever their default: the topics hold the only copy of records.
func (d *deployed) createTopics(ctx context.Context) error {
	const mostReplicas = 3
	for _, t := range d.topics() {
		err := d.client.Ask(ctx, "creating topic "+t.name, func(ctx context.Context) error {
			brokers, err := d.client.Admin.ListBrokers(ctx)
			if err == nil {
				_, err = d.client.Admin.CreateTopic(ctx, int32(t.partitions), int16(min(len(brokers), mostReplicas)), t.settings, t.name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return retry.Briefly(ctx, d.Settings.Timeout, func() error { return engine.Passing(d.checkTopics(ctx)) })
}

func (d *deployed) checkTopics(ctx context.Context) error {
	for _, t := range d.topics() {
		found, err := d.client.DescribeTopics(ctx, t.name)
		if err != nil {
			return err
		}
		if has := len(found[t.name].Partitions); has != t.partitions {
			return fmt.Errorf("the job needs topic %s with %d partitions, but finds %d; check cluster.brokers. If the topic was deleted, the job must start over with streamctl checkpoint reset", t.name, t.partitions, has)
		}
	}
	return nil
}

// checkSoleCopy fails if the brokers have a job of this name whose checkpoints are elsewhere, even if none of its workers runs.
func (d *deployed) checkSoleCopy(ctx context.Context) error {
	var names []string
	err := d.client.Ask(ctx, "listing topics", func(ctx context.Context) error {
		topics, err := d.client.Admin.ListTopics(ctx)
		names = topics.Names()
		return err
	})
	for _, name := range names {
		prefix, isTasks := strings.CutSuffix(name, tasksSuffix)
		epoch, sameJob := strings.CutPrefix(prefix, strings.TrimSuffix(d.Prefix, d.Epoch))
		if isTasks && sameJob && !strings.HasPrefix(epoch, d.Epoch[:tagLength]) {
			return fmt.Errorf("the brokers already have a job of this name, but its checkpoints are not in %s; point checkpoint.store at storage that all workers share, or give this job another name. If that job is gone for good, delete the topics %s_*", d.Store, prefix)
		}
	}
	return err
}

func (d *deployed) deleteTopics(ctx context.Context) (err error) {
	for _, t := range d.topics() {
		err = errors.Join(err, d.client.Ask(ctx, "deleting topic "+t.name, func(ctx context.Context) error {
			if _, err := d.client.Admin.DeleteTopic(ctx, t.name); !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return err
			}
			return nil
		}))
	}
	return err
}
