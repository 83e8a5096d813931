package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"streamctl/engine"
)

// Mark names a commit that a table must go on holding. Every table holds the zero Mark.
//
// Neither half would do alone. Hudi's own restore removes instants and leaves the
// claims, and a table that was made anew takes every earlier instant for archived.
type Mark struct {
	// Batch is the number of the job's last batch in the table, or 0 if it has none.
	Batch   int64  `json:"batch"`
	Instant string `json:"instant"`
	// Accepted is the instant up to which the user has taken the table as it is, so that its files may be gone.
	Accepted string `json:"accepted,omitempty"`
}

// LostError reports a table that no longer holds a commit.
type LostError struct {
	// Found is what the table holds in place of Wanted.
	Wanted, Found Mark
	gone          bool
	// bare is a commit whose files are gone.
	bare string
}

func (e *LostError) Error() string {
	switch {
	case e.gone:
		return fmt.Sprintf("it has been deleted or moved since commit %s", e.Wanted.Instant)
	case e.bare != "":
		return fmt.Sprintf("the data files of its last commit, %s, have been deleted", e.bare)
	case e.Found.Instant == "":
		return fmt.Sprintf("it has been emptied since commit %s", e.Wanted.Instant)
	default:
		return fmt.Sprintf("it has been restored, rolled back or replaced since commit %s, and now ends with commit %s", e.Wanted.Instant, e.Found.Instant)
	}
}

// Verify returns how far the table has come, and a LostError unless it holds a commit. It judges nothing else, and changes nothing.
func (t *Table) Verify(ctx context.Context, m Mark) (Mark, error) {
	_, err := t.store.Size(ctx, propertiesFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = engine.Lost(&LostError{Wanted: m, gone: true})
	}
	if err == nil {
		err = t.readHistory(ctx, m)
	}
	if err == nil {
		err = t.checkFiles(ctx, m)
	}
	return t.mark(), t.explain(err)
}

// checkFiles notices a table that was emptied around its timeline, as by rm -r table/*. Old partitions may go.
func (t *Table) checkFiles(ctx context.Context, m Mark) error {
	for _, in := range slices.Backward(t.timeline.writes()) {
		if in.time <= m.Accepted || in.action == actionReplace {
			break
		}
		c, err := t.readCommit(ctx, in)
		if err == nil && len(c.Stats) == 0 {
			continue
		}
		found := false
		if err == nil {
			found, err = t.hasFileOf(ctx, &c)
		}
		if found || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// Later commits may have come meanwhile, and cleaned or archived this one.
		now, err := readTimeline(ctx, t.store, t.claim.Horizon)
		if err != nil || now.newest() != t.timeline.newest() {
			return err
		}
		return engine.Lost(&LostError{Wanted: m, bare: in.time})
	}
	return nil
}

// hasFileOf reports whether any file of a commit is there, which for a log is the base file under it.
func (t *Table) hasFileOf(ctx context.Context, c *commit) (bool, error) {
	for partition, stats := range c.Stats {
		for _, stat := range stats {
			if _, err := t.store.Size(ctx, path.Join(partition, cmp.Or(stat.BaseFile, path.Base(stat.Path)))); !errors.Is(err, fs.ErrNotExist) {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// readHistory reads the newest claim and the timeline, which must hold m.
func (t *Table) readHistory(ctx context.Context, m Mark) (err error) {
	if err := t.readClaim(ctx); err != nil {
		return err
	}
	if t.timeline, err = readTimeline(ctx, t.store, t.claim.Horizon); err != nil {
		return err
	}
	if found := t.mark(); found.Batch < m.Batch || m.Instant != "" && !t.timeline.committed(m.Instant) {
		return engine.Lost(&LostError{Wanted: m, Found: found})
	}
	return nil
}

// holds reports whether a batch is in the table. The claims still say so after Hudi has
// rolled its commit back, so the timeline decides as long as it reaches back far enough.
func (t *Table) holds(ctx context.Context, b Batch) (bool, error) {
	if t.published()[t.options.Job] < b.Number {
		return false, nil
	}
	if b.Follows.Batch >= b.Number || t.timeline.find(b.Follows.Instant) == nil {
		return true, nil
	}
	for _, in := range t.commits() {
		if in.time <= b.Follows.Instant {
			continue
		}
		c, err := t.readCommit(ctx, in)
		if err != nil || c.Extra[extraJob] == t.options.Job {
			return err == nil, err
		}
	}
	return false, nil
}

// mark returns how far the table has come, and accepts all that it lacks.
func (t *Table) mark() Mark {
	m := Mark{Batch: t.published()[t.options.Job]}
	if writes := t.timeline.writes(); len(writes) > 0 {
		m.Accepted = writes[len(writes)-1].time
	}
	if commits := t.commits(); len(commits) > 0 {
		m.Instant = commits[len(commits)-1].time
	}
	return m
}

// commits returns the instants that have changed rows, which a compaction has not.
func (t *Table) commits() []*instant {
	mergeOnRead := t.properties != nil && !t.properties.CopyOnWrite // Verify reads no properties.
	return t.timeline.where(func(in *instant) bool { return in.writes() && (!mergeOnRead || in.action != actionCommit) })
}
