package hudi

import (
	"context"
	"fmt"

	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
)

// Positions implements engine.PositionKeeper.
func (c *config) Positions(ctx context.Context, task engine.Task, source string, splits []string) (map[string]uint64, error) {
	tables, err := openCatalog(ctx, c, task, "")
	if err != nil {
		return nil, err
	}
	type found struct {
		topic   string
		offsets table.Offsets
	}
	positions, byFolder := map[string]uint64{}, map[string]found{}
	topicIDs := map[string]string{}
	for _, split := range splits {
		topic, partition, isPartition := task.Partition(source, split)
		folder, err := tables.folderOf(engine.NameParts{Topic: topic})
		if !isPartition || err != nil {
			continue // No one table holds the split.
		}
		f, known := byFolder[folder]
		if !known {
			if f.offsets, err = tables.offsetsFor(ctx, task, folder); err != nil {
				return nil, err
			}
			f.topic = topic
			byFolder[folder] = f
		}
		if f.offsets.Topic == "" && len(f.offsets.Next) > 0 && f.topic != topic {
			return nil, fmt.Errorf("the offsets in table %s name no topic, and the source reads both %s and %s; start with the connector's topic alone", tables.root, f.topic, topic)
		}
		next, has := f.offsets.Next[partition]
		if !has || f.offsets.Topic != "" && f.offsets.Topic != topic {
			continue
		}
		if _, asked := topicIDs[topic]; !asked && f.offsets.TopicID != "" {
			if topicIDs[topic], err = task.Generation(ctx, source, split); err != nil {
				return nil, err
			}
		}
		if !f.offsets.Outlive(topicIDs[topic]) {
			positions[split] = next
		} else if !task.Resumed && !task.AcceptsGap {
			return nil, tables.blame(folder, engine.Taken(fmt.Errorf("it holds the rows and offsets of another topic named %s, which has been made anew or is on other brokers", topic)))
		}
	}
	return positions, nil
}

// offsetsFor returns the offsets of a table, if they are meant for a task.
func (c *catalog) offsetsFor(ctx context.Context, task engine.Task, folder string) (table.Offsets, error) {
	s, err := c.inspect(ctx, folder)
	if k := newKin(task, "", task.Resumed || task.AcceptsGap); err != nil || !k.ownsOffsets(&s.Past) {
		return table.Offsets{}, err
	}
	return s.Offsets, nil
}

// offsetTracker keeps a table's offsets for as long as they account for all its rows.
type offsetTracker struct {
	table.Offsets
	// inherited says that another writer has stored the offsets, and that nobody has asked for its rows again.
	inherited bool
	// split is that of the last record, which is from partition.
	split     string
	partition int
	// repeating says that the source has read an offset that the table holds.
	repeating bool
}

func (w *writer) newTracker(past *table.Past) offsetTracker {
	if !w.kin.ownsOffsets(past) {
		return offsetTracker{Offsets: table.Offsets{Lost: true}}
	}
	return offsetTracker{Offsets: past.Offsets, inherited: past.Last.Job != w.batch.Job && !w.batch.Chosen}
}

// track moves a table's offsets past a record.
func (w *writer) track(ctx context.Context, t *target, origin *engine.Origin) error {
	o := &t.offsets
	if !o.Lost && (origin.Split != o.split || o.split == "") {
		if err := o.turnTo(ctx, &w.task, origin); err != nil {
			return err
		}
	}
	if o.Lost {
		return nil
	}
	// Several records may share a position.
	switch next := o.Next[o.partition]; {
	case origin.Position+1 < next && o.inherited:
		return w.tables.blame(t.folder, engine.Taken(fmt.Errorf("it holds %s up to offset %d, and would get the rows from offset %d on again", origin.Split, next, origin.Position)))
	case origin.Position+1 < next && !o.repeating:
		o.repeating = true
		w.task.Log.Warn("the source is reading offsets that the table already holds", "table", w.tables.label(t.folder))
	}
	switch {
	case !w.task.Repeatable:
		o.Offsets = table.Offsets{Lost: true}
	case o.Next == nil:
		o.Next = map[int]uint64{o.partition: origin.Position + 1}
	default:
		o.Next[o.partition] = origin.Position + 1
	}
	return nil
}

// turnTo gives the offsets up unless they are of the topic of a record's split.
func (o *offsetTracker) turnTo(ctx context.Context, task *engine.Task, origin *engine.Origin) (err error) {
	topic, partition, isPartition := task.Partition(origin.Source, origin.Split)
	sameTopic, id := isPartition && topic == origin.Topic && (o.Topic == "" || o.Topic == topic), o.TopicID
	if sameTopic && o.split == "" && task.Repeatable {
		if id, err = task.Generation(ctx, origin.Source, origin.Split); err != nil {
			return err
		}
	}
	if !sameTopic || o.Outlive(id) {
		o.Offsets = table.Offsets{Lost: true}
		return nil
	}
	o.Topic, o.TopicID, o.split, o.partition = topic, id, origin.Split, partition
	return nil
}
