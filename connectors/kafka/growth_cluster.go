package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"streamctl/engine"
)

// inCluster reports whether other processes read the rest of the partitions. They cannot share a merge, so they refuse what needs one.
func (r *reader) inCluster() bool { return r.task.Slots > 1 }

func grownUnderCluster(m *merge, cure string) error {
	return fmt.Errorf("the keys in topic %s lie as if it had been given more partitions, and the slots of a cluster would read the older changes of a key after the newer; "+
		"%s, or set ignore_growth: true if the order does not matter", m.topic.Topic, cure)
}

// refuseGrownBacklog is for a first start, when each slot knows where all begin, so that none reads anything.
func (r *reader) refuseGrownBacklog(ctx context.Context, names []string) error {
	topics, err := r.client.DescribeTopics(ctx, names...)
	if err != nil {
		return err
	}
	var all []*partition
	topics.EachPartition(func(p kadm.PartitionDetail) { all = append(all, unplaced(partitionID{p.Topic, p.Partition})) })
	if err := r.placeSoon(ctx, all, true); err != nil {
		return err
	}
	merges, err := r.findMergesSoon(ctx, all)
	if i := slices.IndexFunc(merges, func(m *merge) bool { return !m.inDoubt }); i >= 0 {
		return grownUnderCluster(merges[i], "catch up first with a run that has no cluster")
	}
	return err
}

// refuseToFallBehind fails if the partitions have unread messages whose keys have moved, and another slot may have read their successors.
// Partitions that are not safe yet, since the newest has no message, are to be passed again later.
func (r *reader) refuseToFallBehind(ctx context.Context, partitions []*partition) error {
	if len(partitions) == 0 {
		return nil
	}
	// The sizes come first, so that growth in between is not taken for checked.
	topics, err := r.client.DescribeTopics(ctx, topicsOf(partitions)...)
	var merges []*merge
	if err == nil {
		merges, err = r.findMerges(ctx, partitions)
	}
	if engine.IsPassing(err) {
		r.task.Log.Debug("looking for grown topics failed", "error", err)
		return nil
	}
	if err != nil {
		return err
	}
	for _, m := range merges {
		if !m.inDoubt && m.horizon != noHorizon {
			return grownUnderCluster(m, "empty the targets and start over, with no cluster until the job has caught up")
		}
		delete(topics, m.topic.Topic)
	}
	for _, p := range partitions {
		p.safeAtSize = len(topics[p.topic].Partitions)
	}
	return nil
}
