//go:build e2e

package meaning

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// compactedTopics are shared by all trials.
type compactedTopics struct {
	lab    *lab
	prefix string
	names  []string
	// unread is the first offset of each partition that read has not seen.
	unread map[partition]int64
}

type partition struct {
	topic  string
	number int32
}

func openCompactedTopics(ctx context.Context, l *lab) (*compactedTopics, error) {
	s := &compactedTopics{lab: l, prefix: l.prefix + "-", unread: map[partition]int64{}}
	for _, place := range l.everyPlace() {
		s.names = append(s.names, s.prefix+place)
	}
	return s, l.createTopics(ctx, 2, "compact", s.names)
}

func (s *compactedTopics) sink(tr *trial, _ *path) string {
	return fmt.Sprintf("type: kafka, brokers: [%q], topic: %q", s.lab.broker, s.prefix+tr.template())
}

func (*compactedTopics) prepare(context.Context, *trial, *path) error { return nil }

// read returns what compaction will leave, and as past every other row that a message holds.
func (s *compactedTopics) read(ctx context.Context, _ []*trial) (rows []shown, _ error) {
	records, err := s.readOn(ctx)
	if err != nil {
		return nil, err
	}
	type slot struct {
		partition
		key string
	}
	last := map[slot]*kgo.Record{}
	slotOf := func(r *kgo.Record) slot { return slot{partition{r.Topic, r.Partition}, string(r.Key)} }
	for _, r := range records {
		last[slotOf(r)] = r
	}
	for _, r := range records {
		if r.Value == nil {
			continue
		}
		var value row
		if err := fromJSON(r.Value, &value); err != nil {
			return nil, fmt.Errorf("the message %s: %w", r.Value, err)
		}
		place := strings.TrimPrefix(r.Topic, s.prefix)
		if _, isEvent := value["op"]; isEvent {
			// A row before without rev is no more than its key.
			if before, _ := value["before"].(map[string]any); before["rev"] != nil {
				rows = append(rows, shown{trial: trialOf(before), place: place, row: before, past: true, before: true})
			}
			value, _ = value["after"].(map[string]any)
		}
		if value != nil {
			rows = append(rows, shown{trial: trialOf(value), place: place, row: value, past: last[slotOf(r)] != r})
		}
	}
	return rows, nil
}

func (s *compactedTopics) readOn(ctx context.Context) (records []*kgo.Record, _ error) {
	ends, err := s.lab.endOffsets(ctx, s.names)
	if err != nil {
		return nil, err
	}
	starts, behind := map[string]map[int32]kgo.Offset{}, map[partition]bool{}
	for topic, partitions := range ends {
		starts[topic] = map[int32]kgo.Offset{}
		for number, end := range partitions {
			if p := (partition{topic, number}); s.unread[p] < end.Offset {
				starts[topic][number], behind[p] = kgo.NewOffset().At(s.unread[p]), true
			}
		}
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(s.lab.broker), kgo.ConsumePartitions(starts),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for len(behind) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for _, r := range fetches.Records() {
			p := partition{r.Topic, r.Partition}
			if s.unread[p] = r.Offset + 1; s.unread[p] >= ends[r.Topic][r.Partition].Offset {
				delete(behind, p)
			}
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
	}
	return records, nil
}
