package synxdb

import (
	"errors"
	"fmt"

	"streamctl/engine"
	"streamctl/internal/versioned"
)

const (
	progressVersion = 1
	stateVersion    = 1
)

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

// offsets is indexed by source and split.
type offsets map[string]map[string]offset

func (o offsets) set(source, split string, at offset) {
	if o[source] == nil {
		o[source] = map[string]offset{}
	}
	o[source][split] = at
}

// offset is a place in a split.
type offset struct {
	Generation string `json:"generation,omitempty"`
	// Next is the position after that of the last record.
	Next uint64 `json:"next"`
	// Count is how many records with that last position have passed. Zero stands for all.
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
	return other.Next < o.Next || other.Next == o.Next && (o.Count == 0 || other.Count <= o.Count)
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
}

func restoreState(task engine.Task, from engine.Restored) (s state, err error) {
	wanted := modeCheckpoints
	if task.Replays {
		wanted = modeOffsets
	}
	if from.State != nil {
		if err := versioned.Decode("state", from.State, stateVersion, &s); err != nil {
			return s, err
		}
	}
	if s.Progress.Mode == wanted {
		return s, nil
	}
	if from.State != nil && !from.Drained {
		return s, fmt.Errorf("the pipeline now has the sink count its progress in %s instead of %s, but the last run did not stop cleanly; run the old pipeline, stop it with Ctrl-C, then change it", wanted, s.Progress.Mode)
	}
	return state{Version: stateVersion, Seq: s.Seq, Sealed: s.Sealed, Progress: progress{Version: progressVersion, Mode: wanted, Lineage: task.Lineage, Segments: s.Sealed}}, nil
}

// reconcile returns the progress to go on from, given what the database holds. If the
// two cannot be of one history, it returns the checkpoint's progress and the reason.
func (s *state) reconcile(seq int64, stored progress) (progress, error) {
	switch ours := s.Progress; {
	case seq == s.Seq:
		return ours, nil
	case seq < s.Seq:
		return ours, fmt.Errorf("the database has had %d batches, but the checkpoint knows of %d, so rows are missing: it is another database, or was restored, or the table was dropped", seq, s.Seq)
	case stored.Mode == modeOffsets && ours.Mode == modeOffsets:
		return stored, nil
	case stored.Mode != ours.Mode || stored.Lineage != ours.Lineage:
		return ours, errors.New("the database was loaded by a job with other checkpoints, so rows would be repeated")
	case stored.Segments > s.Sealed || stored.Segments == s.Sealed && stored.Records > 0:
		return ours, errors.New("the database is ahead of the checkpoint, so rows would be repeated")
	}
	return stored, nil
}
