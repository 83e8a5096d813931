package table

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
)

// Mark names a commit that a table must go on holding. Every table holds the zero Mark.
//
// Neither half would do alone. Hudi's own restore removes instants and leaves the
// claims, and a table that was made anew takes every earlier instant for archived.
type Mark struct {
	// Batch is the number of the job's last batch in the table, or 0 if it has none.
	Batch   int64  `json:"batch"`
	Instant string `json:"instant"`
}

// LostError reports a table that no longer holds a commit.
type LostError struct {
	// Found is what the table holds in place of Wanted.
	Wanted, Found Mark
	gone          bool
}

func (e *LostError) Error() string {
	switch {
	case e.gone:
		return fmt.Sprintf("it has been deleted or moved since commit %s", e.Wanted.Instant)
	case e.Found.Instant == "":
		return fmt.Sprintf("it has been emptied since commit %s", e.Wanted.Instant)
	default:
		return fmt.Sprintf("it has been restored, rolled back or replaced since commit %s, and now ends with commit %s", e.Wanted.Instant, e.Found.Instant)
	}
}

// Verify fails with a LostError unless the table holds a commit. It judges nothing else, and changes nothing.
func (t *Table) Verify(ctx context.Context, m Mark) error {
	_, err := t.store.Size(ctx, propertiesFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = &LostError{Wanted: m, gone: true}
	}
	if err == nil {
		err = t.readHistory(ctx, m)
	}
	return t.explain(err)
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
		return &LostError{Wanted: m, Found: found}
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

// mark returns how far the table has come.
func (t *Table) mark() Mark {
	m := Mark{Batch: t.published()[t.options.Job]}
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
