package checkpoint

import (
	"maps"
	"time"
)

// EventTime is how far an operator has come in event time.
type EventTime struct {
	// Watermark never falls, so a window that has closed stays closed after a restart.
	Watermark time.Time `json:"watermark,omitzero"`
	// Splits is set for an operator that gives records their time.
	Splits map[string]SplitTime `json:"splits,omitempty"`
}

// SplitTime is how far one split has come.
type SplitTime struct {
	Latest time.Time `json:"latest,omitzero"`
	// Copying says that its last record was a row of a snapshot.
	Copying bool `json:"copying,omitempty"`
}

// Join returns the event time of two subtasks of an operator together. Each has splits of its own.
func (e EventTime) Join(other EventTime) EventTime {
	if other.Watermark.After(e.Watermark) {
		e.Watermark = other.Watermark
	}
	if len(other.Splits) > 0 {
		splits := maps.Clone(other.Splits)
		maps.Copy(splits, e.Splits)
		e.Splits = splits
	}
	return e
}
