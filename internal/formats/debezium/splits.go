package debezium

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
)

const splitVersion = 1

// splitMemory is what it takes to understand a tombstone, which names no table.
// Checkpoints hold it as JSON.
type splitMemory struct {
	Version int    `json:"version"`
	Source  string `json:"source"`
	Topic   string `json:"topic"`
	topicMemory
	// AfterDelete says that the last message was a delete, and DeletedKey holds its Kafka key.
	AfterDelete bool   `json:"after_delete,omitempty"`
	DeletedKey  []byte `json:"deleted_key,omitempty"`

	topic *topicMemory
	// read is set once this subtask has had a message of the split.
	read bool
}

// topicMemory says whose changes a topic, or one split of it, has carried.
type topicMemory struct {
	// Target is the zero value until a change has been read.
	Target target `json:"target,omitzero"`
	// Mixed is set once there were changes of several tables.
	Mixed bool `json:"mixed,omitempty"`
}

// target is a table, and the flavor of its keys.
type target struct {
	DB      string `json:"db,omitempty"`
	Schema  string `json:"schema,omitempty"`
	Table   string `json:"table,omitempty"`
	MongoDB bool   `json:"mongodb,omitempty"`
}

func (t target) table() engine.Table { return engine.Table{DB: t.DB, Schema: t.Schema, Name: t.Table} }

func (m *topicMemory) learn(t target) {
	switch m.Target {
	case t:
	case target{}:
		// The names are cut from a message, which must not be kept.
		m.Target = target{strings.Clone(t.DB), strings.Clone(t.Schema), strings.Clone(t.Table), t.MongoDB}
	default:
		m.Mixed = true
	}
}

// noteChange takes a change event's table and its key as Kafka has it.
func (s *splitMemory) noteChange(t target, op engine.Op, key value.Value) {
	s.learn(t)
	s.topic.learn(t)
	if op == engine.OpDelete {
		s.AfterDelete, s.DeletedKey = true, append(s.DeletedKey[:0], key.Payload()...)
	}
}

// advance moves on to the next message, and reports whether it has the key of a delete right before it.
func (s *splitMemory) advance(key value.Value) bool {
	follows := s.AfterDelete && string(s.DeletedKey) == key.Payload()
	s.read, s.AfterDelete, s.DeletedKey = true, false, s.DeletedKey[:0]
	return follows
}

func (s *splitMemory) tombstoneTarget() (target, error) {
	const cure = "; read this node's errors output to set such tombstones aside"
	switch {
	case s.topic.Mixed:
		return target{}, errors.New("it is a tombstone without its delete event, and its topic carries several tables, so its table is unknown" + cure)
	case s.topic.Target == target{}:
		return target{}, errors.New("it is a tombstone without its delete event, and no change event has named its topic's table yet" + cure)
	default:
		return s.topic.Target, nil
	}
}

// scopedName is the name of a split or topic, which is unique only within its source.
type scopedName struct{ source, name string }

// memory holds the splits that a subtask has restored or read.
type memory struct {
	splits map[scopedName]*splitMemory
	topics map[scopedName]*topicMemory
}

func newMemory() memory {
	return memory{map[scopedName]*splitMemory{}, map[scopedName]*topicMemory{}}
}

func (m memory) split(origin *engine.Origin) *splitMemory {
	id := scopedName{origin.Source, origin.Split}
	s := m.splits[id]
	if s == nil {
		s = &splitMemory{Version: splitVersion, Source: origin.Source, Topic: origin.Topic}
		m.add(id, s)
	}
	return s
}

func (m memory) add(id scopedName, s *splitMemory) {
	topic := scopedName{s.Source, s.Topic}
	if m.topics[topic] == nil {
		m.topics[topic] = new(topicMemory)
	}
	m.splits[id], s.topic = s, m.topics[topic]
}

// Restore implements engine.SplitProcessor.
func (m memory) Restore(splits []engine.Split) error {
	for _, split := range splits {
		s := new(splitMemory)
		if err := json.Unmarshal(split.Position, s); err != nil {
			return fmt.Errorf("the checkpoint's Debezium state of %s is damaged: %w", split.ID, err)
		}
		if s.Version != splitVersion {
			return fmt.Errorf("the checkpoint's Debezium state of %s has version %d, and this release reads version %d; use the release that wrote it", split.ID, s.Version, splitVersion)
		}
		m.add(scopedName{s.Source, strings.TrimPrefix(split.ID, s.Source+"/")}, s)
		if s.Target != (target{}) {
			s.topic.learn(s.Target)
		}
		s.topic.Mixed = s.topic.Mixed || s.Mixed
	}
	return nil
}

// Snapshot implements engine.SplitProcessor.
func (m memory) Snapshot() ([]engine.Split, error) {
	var splits []engine.Split
	for id, s := range m.splits {
		if !s.read {
			continue
		}
		position, err := json.Marshal(s)
		if err != nil {
			return nil, err
		}
		splits = append(splits, engine.Split{ID: id.source + "/" + id.name, Position: position})
	}
	return splits, nil
}
