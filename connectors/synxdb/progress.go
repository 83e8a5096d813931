package synxdb

import (
	"errors"
	"fmt"
	"maps"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
)

// formatVersion is that of the progress and the state. Format 2 has only added members.
const formatVersion = 2

// mode says what the progress counts in. The texts are stored.
type mode string

const (
	modeOffsets     mode = "offsets"
	modeCheckpoints mode = "checkpoints"
)

// progress says what the tables hold. It commits together with the rows.
type progress struct {
	Version int  `json:"version"`
	Mode    mode `json:"mode"`
	// Lineage is that of the job whose segments are counted.
	Lineage string  `json:"lineage"`
	Offsets offsets `json:"offsets,omitempty"`
	// Segments are loaded in full, and so many Records of the next.
	Segments int64 `json:"segments,omitempty"`
	Records  int64 `json:"records,omitempty"`
}

func (p progress) clone() progress {
	p.Version, p.Offsets = formatVersion, maps.Clone(p.Offsets)
	for source, splits := range p.Offsets {
		p.Offsets[source] = maps.Clone(splits)
	}
	return p
}

// storedProgress is what the progress table holds. The history stays there, with the rows that it describes.
type storedProgress struct {
	progress
	History storedHistory `json:"history,omitzero"`
	Writer  engine.Stamp  `json:"writer,omitzero"`
	Marks   storedMarks   `json:"marks,omitzero"`
}

func decodeProgress(text string) (p storedProgress, err error) {
	if text != "" {
		err = versioned.DecodeRange("progress", []byte(text), 1, formatVersion, &p)
	}
	p.History.Incomplete = p.History.Incomplete || p.Version == 1
	return p, err
}

// offsets is indexed by source and split.
type offsets map[string]map[string]offset

func (o offsets) set(source, split string, at offset) {
	if o[source] == nil {
		o[source] = map[string]offset{}
	}
	o[source][split] = at
}

func (o offsets) remove(source, split string) {
	delete(o[source], split)
	if len(o[source]) == 0 {
		delete(o, source)
	}
}

// beyond returns the offsets that others have not reached.
func (o offsets) beyond(others offsets) offsets {
	ahead := offsets{}
	for source, splits := range o {
		for split, at := range splits {
			if other := others[source][split]; other.Next < at.Next || !at.belongsTo(other.Generation) {
				ahead.set(source, split, at)
			}
		}
	}
	return ahead
}

// offset is a place in a split.
type offset struct {
	Generation string `json:"generation,omitempty"`
	// Next is the position after that of the last record.
	Next uint64 `json:"next"`
	// Count is how many records with that last position have passed.
	Count int `json:"count,omitempty"`
	// Partial says that more of them may follow.
	Partial bool `json:"partial,omitempty"`
}

func (o offset) belongsTo(generation string) bool {
	return o.Generation == generation || o.Generation == "" || generation == ""
}

// resumeAt returns the position to read on from.
func (o offset) resumeAt() uint64 {
	if o.Partial {
		return o.Next - 1
	}
	return o.Next
}

// covers reports whether the record that another offset ends with has passed.
func (o offset) covers(other offset) bool {
	return other.Next < o.Next || other.Next == o.Next && (!o.Partial || other.Count <= o.Count)
}

// state is what a checkpoint holds of the sink, besides its segments.
type state struct {
	Version int `json:"version"`
	// Seq is the number of the last transaction. Its rejects, and all earlier ones, have been emitted.
	Seq      int64    `json:"seq"`
	Progress progress `json:"progress"`
	// Sealed is the number of the last segment.
	Sealed int64 `json:"sealed,omitempty"`
	// Seen is how far the sources had come, which is less than Progress while they repeat themselves.
	Seen offsets `json:"seen,omitempty"`
	// ResetAt is the last transaction before the job started over. What still waits from those is dropped at the next start.
	ResetAt int64 `json:"reset_at,omitempty"`
	// Loaded holds the offsets that the sources have yet to reach again, after the sink has stopped counting in them.
	Loaded offsets     `json:"loaded,omitempty"`
	Ledger ledgerPlace `json:"ledger,omitzero"`
	// first says that no checkpoint has held the state yet.
	first bool
	// leavesOffsets says that it stops with this run, so that the database may know of later ones.
	leavesOffsets bool
}

func restoreState(task engine.Task, from engine.Restored) (s state, err error) {
	wanted := modeCheckpoints
	if task.Repeatable {
		wanted = modeOffsets
	}
	if s.first = from.State == nil; !s.first {
		if err := versioned.DecodeRange("state", from.State, 1, formatVersion, &s); err != nil {
			return s, err
		}
	}
	s.Version = formatVersion
	if s.Progress.Mode == wanted {
		return s, nil
	}
	if from.State != nil && !from.Drained && wanted == modeOffsets {
		return s, errors.New("the pipeline now has the sink count its progress in offsets instead of checkpoints, but the last run did not stop cleanly; run the old pipeline, stop it with Ctrl-C, then change it")
	}
	old := s.Progress
	s.Progress = progress{Version: formatVersion, Mode: wanted, Lineage: task.Lineage, Segments: s.Sealed}
	if s.leavesOffsets = old.Mode == modeOffsets; s.leavesOffsets {
		s.Loaded = old.Offsets.beyond(s.Seen)
	} else {
		s.Progress.Offsets, s.Loaded, s.Seen = s.Loaded, nil, nil
	}
	return s, nil
}

// follow is reconcile for a task, which does not take the offsets that a job with other operators has stored.
func (s *state) follow(task engine.Task, seq int64, stored storedProgress) (progress, error) {
	foreign := stored.Writer.Lineage != "" && stored.Writer.Lineage != task.Lineage
	if seq > s.Seq && !s.first && foreign && stored.Mode == modeOffsets && !stored.suits(task) {
		return s.Progress, errNamesake(stored.Writer)
	}
	return s.reconcile(seq, stored.progress)
}

// reconcile returns the progress to go on from, given what the database holds, and may add to Loaded.
// If the two cannot be of one history, it returns the checkpoint's progress and the reason.
func (s *state) reconcile(seq int64, stored progress) (progress, error) {
	switch ours := s.Progress; {
	case seq == s.Seq:
		return ours, nil
	case seq < s.Seq:
		return ours, engine.Lost(fmt.Errorf("the database has had %d batches, but the checkpoint knows of %d, so rows are missing: it is another database, or was restored, or the table was dropped", seq, s.Seq))
	case stored.Mode == modeOffsets && ours.Mode == modeOffsets:
		return stored, nil
	case stored.Mode == modeOffsets && s.leavesOffsets:
		s.Loaded = stored.Offsets.beyond(s.Seen)
		return ours, nil
	case stored.Mode != ours.Mode || stored.Lineage != ours.Lineage:
		return ours, engine.Taken(errors.New("the database was loaded by a job with other checkpoints, so rows would be repeated"))
	case stored.Segments > s.Sealed || stored.Segments == s.Sealed && stored.Records > 0:
		return ours, engine.Taken(errors.New("the database is ahead of the checkpoint, so rows would be repeated"))
	}
	return stored, nil
}
