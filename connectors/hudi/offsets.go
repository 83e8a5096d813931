package hudi

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/internal/nametemplate"
)

// kafkaPartition takes apart the name that the kafka source gives a split.
func kafkaPartition(split string) (topic string, partition int, isKafka bool) {
	topic, digits, _ := strings.Cut(split, "/")
	partition, err := strconv.Atoi(digits)
	return topic, partition, err == nil
}

// Positions implements engine.PositionKeeper.
func (c *config) Positions(ctx context.Context, task engine.Task, _ string, splits []string) (map[string]uint64, error) {
	tables, err := openCatalog(ctx, c, task, "")
	if err != nil {
		return nil, err
	}
	type found struct {
		topic   string
		offsets table.Offsets
	}
	positions, byFolder := map[string]uint64{}, map[string]found{}
	for _, split := range splits {
		topic, partition, isKafka := kafkaPartition(split)
		folder, err := tables.folderOf(nametemplate.Parts{Topic: topic})
		if !isKafka || err != nil {
			continue // No one table holds the split.
		}
		f, known := byFolder[folder]
		if !known {
			summary, err := tables.inspect(ctx, folder)
			if err != nil {
				return nil, err
			}
			f = found{topic, summary.Offsets}
			byFolder[folder] = f
		}
		if f.offsets.Topic == "" && len(f.offsets.Next) > 0 && f.topic != topic {
			return nil, fmt.Errorf("the offsets in table %s name no topic, and the source reads both %s and %s; start with the connector's topic alone", tables.root, f.topic, topic)
		}
		if next, has := f.offsets.Next[partition]; has && (f.offsets.Topic == "" || f.offsets.Topic == topic) {
			positions[split] = next
		}
	}
	return positions, nil
}

// offsetTracker keeps a table's offsets for as long as they account for all its rows.
type offsetTracker struct {
	table.Offsets
	// split is that of the last record, which is from partition.
	split     string
	partition int
}

// track reports whether the table already has the record at origin. inOrder is Task.Replays.
func (o *offsetTracker) track(origin *engine.Origin, inOrder bool) (repeated bool) {
	if o.Lost {
		return false
	}
	if origin.Split != o.split || o.split == "" {
		topic, partition, isKafka := kafkaPartition(origin.Split)
		if !isKafka || topic != origin.Topic || o.Topic != "" && o.Topic != topic {
			o.Offsets = table.Offsets{Lost: true}
			return false
		}
		o.Topic, o.split, o.partition = topic, origin.Split, partition
	}
	// Several records may share a position.
	repeated = origin.Position+1 < o.Next[o.partition]
	switch {
	case !inOrder:
		o.Offsets = table.Offsets{Lost: true}
	case o.Next == nil:
		o.Next = map[int]uint64{o.partition: origin.Position + 1}
	default:
		o.Next[o.partition] = origin.Position + 1
	}
	return repeated
}
