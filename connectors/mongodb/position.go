package mongodb

import (
	"maps"
	"slices"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
	"streamctl/formats/oplog"
)

const positionVersion = 1

// position is what a checkpoint holds of the source.
type position struct {
	Version int `json:"version"`
	// Frontier is the time up to which every change has been emitted.
	Frontier oplog.Time `json:"frontier"`
	// Shards is set in oplog mode.
	Shards map[string]shardPosition `json:"shards,omitempty"`
	// Listed is when Shards was last known to be complete.
	Listed oplog.Time `json:"listed,omitempty"`
	// Token is a change stream's resume token, once it has given one.
	Token []byte `json:"token,omitempty"`
	// Streamed names the shards that a change stream is known to have. Without it, they are those that had joined by then.
	Streamed []string `json:"streamed,omitempty"`

	selection
	// Former holds the selections that the job has had before.
	Former []selection `json:"former,omitempty"`
	// Copies must all finish before the log is followed further.
	Copies []copyTask `json:"copies,omitempty"`
	// Ahead holds, per collection, the latest time as of which documents were
	// emitted, if that is not before the frontier. Up to then a change may be older
	// than what the sinks have, so its document is read again in its place.
	Ahead map[string]oplog.Time `json:"ahead,omitempty"`
}

type shardPosition struct {
	SetID string   `json:"set_id"`
	Hosts []string `json:"hosts"`
	// Resume is the entry to read on from. No change after the frontier, and no
	// part of an open transaction, lies before it.
	Resume oplog.OpTime `json:"resume"`
	// Joined is set for a shard that was added later. What it logged up to then was not part of the cluster.
	Joined oplog.Time `json:"joined,omitempty"`
}

// copyTask is the copy of one collection.
type copyTask struct {
	Namespace string `json:"namespace"`
	// Late says that the collection must be read as of now, not as of the frontier.
	Late bool `json:"late,omitempty"`
	// Replaces says that a truncate must go first.
	Replaces bool `json:"replaces,omitempty"`
	// Ranges is empty until the copy is planned.
	Ranges []idRange `json:"ranges,omitempty"`
	Copied int64     `json:"copied"`
	Total  int64     `json:"total"`
}

// idRange is what is left of one part of a collection. From is included and To
// is not. Each is the BSON of {_id: ...}, or empty for no bound.
type idRange struct {
	From []byte `json:"from,omitempty"`
	To   []byte `json:"to,omitempty"`
	Done bool   `json:"done,omitempty"`
}

func decodePosition(data []byte) (*position, error) {
	p := new(position)
	return p, versioned.Decode("position", data, positionVersion, p)
}

func (p *position) clone() *position {
	c := *p
	c.Shards, c.Ahead, c.Copies = maps.Clone(p.Shards), maps.Clone(p.Ahead), slices.Clone(p.Copies)
	for i := range c.Copies {
		c.Copies[i].Ranges = slices.Clone(c.Copies[i].Ranges)
	}
	return &c
}

func (p *position) advance(frontier oplog.Time) {
	p.Frontier = frontier
	maps.DeleteFunc(p.Ahead, func(_ string, t oplog.Time) bool { return t < frontier })
}

// noteRead records that documents of a collection were emitted as of t.
func (p *position) noteRead(table engine.Table, t oplog.Time) {
	if p.Ahead == nil {
		p.Ahead = map[string]oplog.Time{}
	}
	p.Ahead[table.String()] = max(p.Ahead[table.String()], t)
}

// copyLater schedules a copy of a collection whose documents the log does not show.
func (p *position) copyLater(table engine.Table) {
	p.Copies = slices.DeleteFunc(p.Copies, func(c copyTask) bool { return c.Namespace == table.String() })
	p.Copies = append(p.Copies, copyTask{Namespace: table.String(), Late: true})
}
