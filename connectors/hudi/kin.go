package hudi

import (
	"fmt"
	"slices"

	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
)

// kin tells a job whose rows a table holds, so that it neither writes those again nor takes offsets that are not meant for it.
type kin struct {
	task engine.Task
	// job is batch.Job.
	job string
}

// newKin goes by chosen alone for what the user has chosen, since a table may be met many runs after that choice.
func newKin(task engine.Task, job string, chosen bool) kin {
	task.Resumed, task.AcceptsGap = false, chosen
	return kin{task, job}
}

// ownsOffsets reports whether a table's offsets say how far it holds this job's records. Those of the Connect sink count.
func (k *kin) ownsOffsets(past *table.Past) bool {
	if past.Last.Stamp == (engine.Stamp{}) || past.Last.Job == k.job {
		return true
	}
	kinship := k.task.Kinship(past.Last.Stamp)
	return kinship == engine.Own || kinship == engine.Twin
}

// holdsOurs reports whether a table has rows that this job takes for its own.
func (k *kin) holdsOurs(past *table.Past) bool {
	return k.task.Repeatable && len(past.Offsets.Next) > 0 && k.ownsOffsets(past) ||
		slices.ContainsFunc(past.Writers, func(w table.Writer) bool { return k.task.Kinship(w.Stamp) == engine.Own })
}

// checkFirst judges a table that the job has neither written nor taken over. inherits says that its source has started at the table's offsets.
func (k *kin) checkFirst(past *table.Past, inherits bool) error {
	for _, other := range past.Writers {
		hasOffsets := other == past.Last && len(past.Offsets.Next) > 0
		sameSources := other.Stamp.Feed.Sources == k.task.Feed.Sources && k.task.Feed.Sources != ""
		switch kinship := k.task.Kinship(other.Stamp); {
		case kinship == engine.Twin && (!inherits || !hasOffsets):
			return engine.Taken(fmt.Errorf("it holds what %s has written from the same sources, up to commit %s, and would get that again", other.Stamp, other.Instant))
		case kinship == engine.Namesake && (hasOffsets || sameSources):
			return engine.Taken(fmt.Errorf("it holds what %s has written with other sources or operators, up to commit %s", other.Stamp, other.Instant))
		}
	}
	return nil
}

// checkSince fails if something else has gone on with this job's records after a commit.
func (k *kin) checkSince(past *table.Past, instant string) error {
	unchosen := newKin(k.task, k.job, false)
	for _, other := range past.Writers {
		if other.Instant > instant && other.Job != k.job && unchosen.task.Kinship(other.Stamp) == engine.Twin {
			return engine.Taken(fmt.Errorf("%s has since added to it from the same sources, in commit %s, and this job would add those rows again", other.Stamp, other.Instant))
		}
	}
	if last := past.Last; instant != "" && last.Instant > instant && last.Job == "" && k.task.Repeatable {
		return engine.Taken(fmt.Errorf("the Connect sink has since added to it, in commit %s, and this job would add those rows again", last.Instant))
	}
	return nil
}
