package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"streamctl/engine/kit/kafkaclient"
)

var errGap = errors.New("messages are lost")

// survey is what the cluster says of some topics at one moment.
type survey struct {
	topics kadm.TopicDetails
	// first and last are the bounds of each log, and readable its end at the reader's isolation.
	first, last, readable kadm.ListedOffsets
}

type offsetLister func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

func (r *reader) listOffsets(ctx context.Context, list offsetLister, topics []string) (offsets kadm.ListedOffsets, err error) {
	if len(topics) == 0 {
		return nil, nil
	}
	err = r.client.Ask(ctx, "listing offsets", func(ctx context.Context) error {
		if offsets, err = list(ctx, topics...); err != nil {
			return err
		}
		return offsets.Error()
	})
	return offsets, err
}

func (r *reader) survey(ctx context.Context, partitions []*partition) (s survey, err error) {
	if s.topics, err = r.client.DescribeTopics(ctx, topicsOf(partitions)...); err != nil {
		return s, err
	}
	admin, existing := r.client.Admin, s.topics.Names()
	if s.first, err = r.listOffsets(ctx, admin.ListStartOffsets, existing); err != nil {
		return s, err
	}
	if r.config.Isolation == readCommitted {
		if s.readable, err = r.listOffsets(ctx, admin.ListCommittedOffsets, existing); err != nil {
			return s, err
		}
	}
	s.last, err = r.listOffsets(ctx, admin.ListEndOffsets, existing)
	if s.readable == nil {
		s.readable = s.last
	}
	return s, err
}

func topicsOf(partitions []*partition) (names []string) {
	for _, p := range partitions {
		names = append(names, p.topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func offsetIn(offsets kadm.ListedOffsets, p *partition) (int64, bool) {
	listed, found := offsets.Lookup(p.topic, p.number)
	return listed.Offset, found
}

func (s survey) topicID(p *partition) string { return kafkaclient.TopicIDText(s.topics[p.topic].ID) }

// place gives partitions that have no position one, and makes sure that the others can go on from theirs.
func (r *reader) place(ctx context.Context, partitions []*partition, firstStart bool) error {
	asked := time.Now()
	s, err := r.survey(ctx, partitions)
	if err != nil {
		return err
	}
	// A partition that appears later is read whole, wherever the job began.
	starts := s.first
	var committed kadm.OffsetResponses
	if firstStart {
		if starts, err = r.configuredStarts(ctx, s); err != nil {
			return err
		}
		if committed, err = r.groupOffsets(ctx); err != nil {
			return err
		}
	}
	for _, p := range partitions {
		if !p.placed {
			offset, _ := offsetIn(starts, p)
			if saved, found := committed.Lookup(p.topic, p.number); found {
				if inherits, err := r.inherits(saved.Offset, s.topicID(p)); err != nil {
					return err
				} else if inherits {
					r.task.Log.Info("starting from the group's offset", "partition", p.split, "offset", saved.At)
					offset = saved.At
				}
			}
			p.place(s.topicID(p), offset)
		}
		if err := r.closeGap(p, s); err != nil {
			return err
		}
		if first, _ := offsetIn(s.first, p); p.Next > first {
			r.guardRows(p)
		}
		end, _ := offsetIn(s.readable, p)
		p.noteEnd(end, asked)
		if r.task.Once && p.end == noEnd {
			p.end = end
		}
	}
	return nil
}

func (r *reader) configuredStarts(ctx context.Context, s survey) (kadm.ListedOffsets, error) {
	switch r.config.Start {
	case startEarliest:
		return s.first, nil
	case startLatest:
		return s.readable, nil
	}
	starts, err := r.listOffsets(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return r.client.Admin.ListOffsetsAfterMilli(ctx, int64(r.config.Start), topics...)
	}, s.topics.Names())
	// The log may have grown since the survey. Starting a little early skips nothing.
	starts.Each(func(at kadm.ListedOffset) {
		if last, found := s.last.Lookup(at.Topic, at.Partition); found && at.Offset > last.Offset {
			starts[at.Topic][at.Partition] = last
		}
	})
	return starts, err
}

// closeGap fails if a partition cannot go on from its position, or with on_gap: skip moves the position.
func (r *reader) closeGap(p *partition, s survey) error {
	first, exists := offsetIn(s.first, p)
	last, _ := offsetIn(s.last, p)
	var gap string
	resume := first
	switch id := s.topicID(p); {
	case !exists && p.awaited():
		return nil
	case !exists:
		gap = fmt.Sprintf("it was deleted, with whatever it held from offset %d on", p.Next)
	case id != "" && p.TopicID != "" && id != p.TopicID:
		gap = fmt.Sprintf("its topic was deleted and created again, and whatever the old one held from offset %d on is gone", p.Next)
	case p.Next < first:
		gap = fmt.Sprintf("offsets %d to %d were removed before they were read, by retention or by hand", p.Next, first-1)
	case p.Next > last:
		gap, resume = fmt.Sprintf("its log was cut back to offset %d, although the job is at %d", last, p.Next), last
	default:
		p.TopicID = id
		return nil
	}
	if err := r.acceptGap(p, gap); err != nil {
		return err
	}
	p.place(s.topicID(p), resume)
	return nil
}

func (r *reader) acceptGap(p *partition, gap string) error {
	if r.config.OnGap != skipGaps {
		return fmt.Errorf("%w in partition %s: %s. To go on with what is there, run once with on_gap: skip; to choose an offset or start over, use streamctl checkpoint set or reset", errGap, p.split, gap)
	}
	r.task.Log.Warn("skipping a gap, as asked: "+gap, "partition", p.split)
	r.task.Monitor.Count("gaps_skipped", 1)
	return nil
}

// groupOffsets refuses a group that is at work, since its offsets are about to move.
func (r *reader) groupOffsets(ctx context.Context) (offsets kadm.OffsetResponses, err error) {
	group, members := r.config.Group, 0
	if group == "" {
		return nil, nil
	}
	err = r.client.Ask(ctx, "reading the offsets of group "+group, func(ctx context.Context) error {
		described, err := r.client.Admin.DescribeGroups(ctx, group)
		if err != nil {
			return err
		}
		members = len(described[group].Members)
		// Groups of the newer protocol are unknown to the older request.
		if errors.Is(described[group].Err, kerr.GroupIDNotFound) {
			if newer, err := r.client.Admin.DescribeConsumerGroups(ctx, group); err == nil {
				members = len(newer[group].Members)
			}
		}
		if offsets, err = r.client.Admin.FetchOffsets(kadm.RequireStable(ctx), group); errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return offsets.Error()
	})
	if err == nil && members > 0 {
		err = fmt.Errorf("group %s has %d active members; stop them before this job takes over their offsets, or choose another group", group, members)
	}
	return offsets, err
}
