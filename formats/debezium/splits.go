package debezium

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
	"streamctl/engine/value"
)

// splitVersion 1 had no labels, and nothing that waits.
const splitVersion = 2

// splitMemory is what it takes to understand a tombstone, which names no table, and the messages that wait.
// Checkpoints hold it as JSON.
type splitMemory struct {
	Version int    `json:"version"`
	Source  string `json:"source"`
	Topic   string `json:"topic"`
	carried
	// AfterDelete says that the last message was a delete, and DeletedKey holds its Kafka key.
	AfterDelete bool   `json:"after_delete,omitempty"`
	DeletedKey  []byte `json:"deleted_key,omitempty"`
	// Tombstones wait under the label of their key, and Updates under their Kafka key.
	Tombstones waitingRoom `json:"tombstones,omitzero"`
	Updates    waitingRoom `json:"updates,omitzero"`

	name  string
	topic *topicMemory
	// read is set once this subtask has had a message of the split.
	read bool
	// last is the label and the table of the last change, which need not be learned again.
	last labeledTarget
	// nextReview is the time of the first change at which to look for overdue updates.
	nextReview time.Time
}

type labeledTarget struct {
	label  string
	target target
}

type topicMemory struct {
	carried
	splits []*splitMemory
}

// carried says whose changes a topic, or one split of it, has carried: in all, and for each label of a key.
type carried struct {
	tables
	ByLabel map[string]tables `json:"by_label,omitempty"`
}

type tables struct {
	// Target is the zero value until a change has been read.
	Target target `json:"target,omitzero"`
	// Mixed is set once there were changes of several tables.
	Mixed bool `json:"mixed,omitempty"`
}

func (t tables) unknown() bool { return t == tables{} }

func (t tables) with(more tables) tables {
	if t.unknown() || more.unknown() {
		return cmp.Or(t, more)
	}
	return tables{t.Target, t.Mixed || more.Mixed || t.Target != more.Target}
}

func (c *carried) learn(label string, more tables) {
	c.tables = c.with(more)
	if label == "" {
		return
	}
	if c.ByLabel == nil {
		c.ByLabel = map[string]tables{}
	}
	c.ByLabel[label] = c.ByLabel[label].with(more)
}

// tablesOf returns the tables that a key with that label can belong to.
func (c *carried) tablesOf(label string) tables {
	if label == "" || c.ByLabel == nil && !c.Mixed {
		return c.tables
	}
	return c.ByLabel[label]
}

// target is a table, and the flavor of its keys.
type target struct {
	DB      string `json:"db,omitempty"`
	Schema  string `json:"schema,omitempty"`
	Table   string `json:"table,omitempty"`
	MongoDB bool   `json:"mongodb,omitempty"`
}

func (t target) table() engine.Table { return engine.Table{DB: t.DB, Schema: t.Schema, Name: t.Table} }

// noteChange takes a change event's table, its key's label and its key as Kafka has it. It reports whether the table is news.
func (s *splitMemory) noteChange(t target, label string, op engine.Op, key value.Value) (learned bool) {
	if op == engine.OpDelete {
		s.AfterDelete, s.DeletedKey = true, append(s.DeletedKey[:0], key.Payload()...)
	}
	if s.last == (labeledTarget{label, t}) {
		return false
	}
	// The names are cut from a message, which must not be kept.
	s.last = labeledTarget{strings.Clone(label), target{strings.Clone(t.DB), strings.Clone(t.Schema), strings.Clone(t.Table), t.MongoDB}}
	s.learn(s.last.label, tables{Target: s.last.target})
	s.topic.learn(s.last.label, tables{Target: s.last.target})
	return true
}

// advance moves on to the next message, and reports whether it has the key of a delete right before it.
func (s *splitMemory) advance(key value.Value) bool {
	follows := s.AfterDelete && string(s.DeletedKey) == key.Payload()
	s.read, s.AfterDelete, s.DeletedKey = true, false, s.DeletedKey[:0]
	return follows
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
	m.splits[id], s.name, s.topic = s, id.name, m.topics[topic]
	s.topic.splits = append(s.topic.splits, s)
}

// Restore implements engine.SplitProcessor.
func (m memory) Restore(splits []engine.Split) error {
	for _, split := range splits {
		s := new(splitMemory)
		if err := versioned.DecodeRange("Debezium state of "+split.ID, split.Position, 1, splitVersion, s); err != nil {
			return err
		}
		s.Version = splitVersion
		m.add(scopedName{s.Source, strings.TrimPrefix(split.ID, s.Source+"/")}, s)
		s.topic.learn("", s.tables)
		for label, labeled := range s.ByLabel {
			s.topic.learn(label, labeled)
		}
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
