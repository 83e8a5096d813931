package synxdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"streamctl/engine"
)

// contents says whether a table has rows. The texts are stored.
type contents string

const (
	unknownRows contents = ""
	someRows    contents = "some"
	noRows      contents = "none"
)

// tableMark is what a table was when the sink last saw it.
type tableMark struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
	// OID is another for a table that was made anew. It is zero for one that is gone.
	OID int64 `json:"oid"`
	// File is the highest number of its files and its partitions'. TRUNCATE changes that, and so does whatever rewrites the table.
	File int64 `json:"file"`
	// Storage is how it is stored. A change of that rewrites each row.
	Storage string   `json:"storage"`
	Rows    contents `json:"rows,omitempty"`
}

func (m tableMark) name() name { return name{m.Schema, m.Table} }

// storedMarks are the marks as the progress table holds them, so that they commit with the sink's own truncates and DDL.
type storedMarks struct {
	// Era is another once the progress table itself has been restored. Then so has the database, and all its numbers are new.
	Era    string      `json:"era,omitempty"`
	Tables []tableMark `json:"tables,omitempty"`
}

// witness notices when a table loses the rows that the sink has loaded. It is safe for concurrent use.
type witness struct {
	config *config
	task   engine.Task
	// blind says once that the role cannot see all that it should.
	blind sync.Once

	mu    sync.Mutex
	era   string
	marks map[name]tableMark
}

func newWitness(c *config, task engine.Task, stored storedMarks) *witness {
	w := &witness{config: c, task: task}
	w.restore(stored)
	return w
}

func (w *witness) restore(stored storedMarks) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.era, w.marks = stored.Era, make(map[name]tableMark, len(stored.Tables))
	for _, m := range stored.Tables {
		w.marks[m.name()] = m
	}
}

// snapshot returns the marks as they would be after note.
func (w *witness) snapshot(changed ...tableMark) storedMarks {
	w.mu.Lock()
	defer w.mu.Unlock()
	marks := maps.Clone(w.marks)
	noteMarks(marks, changed)
	return storedMarks{w.era, slices.SortedFunc(maps.Values(marks), func(a, b tableMark) int {
		return cmp.Or(strings.Compare(a.Table, b.Table), strings.Compare(a.Schema, b.Schema))
	})}
}

func (w *witness) note(changed ...tableMark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	noteMarks(w.marks, changed)
}

func noteMarks(marks map[name]tableMark, changed []tableMark) {
	for _, m := range changed {
		marks[m.name()] = m
		if m.OID == 0 {
			delete(marks, m.name())
		}
	}
}

func (w *witness) markOf(n name) (_ tableMark, marked bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m, marked := w.marks[n]
	return m, marked
}

// mayGo reports whether a table holds nothing of the job's, or is one that people remove on purpose.
func (w *witness) mayGo(m tableMark) bool {
	return m.Rows == noRows || w.config.Table.MayGo(&w.task, m.Table) || w.config.permits(m.name()) != nil
}

// miss is told of a name that leads to no table. It fails if the sink has loaded one that it led to.
func (w *witness) miss(ctx context.Context, s *session, n name) error {
	for _, m := range w.spelled(n) {
		if found, err := s.exists(ctx, m.name()); err != nil {
			return err
		} else if !found && !w.mayGo(m) {
			return engine.Lost(errors.New("it was dropped or renamed"))
		}
	}
	return nil
}

// spelled returns the marks of the tables that a record or the config may mean by a name.
func (w *witness) spelled(n name) (marks []tableMark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.marks {
		if strings.EqualFold(m.Table, n.table) && (n.schema == "" || strings.EqualFold(m.Schema, n.schema)) {
			marks = append(marks, m)
		}
	}
	return marks
}

// findings are the marks of all tables as they are now, and what the tables have lost since the last ones.
type findings struct {
	storedMarks
	losses []string
}

// inspect fails if a table has lost its rows, unless the user accepts that. Otherwise it brings
// the marks up to date, and reports whether any has changed. Nothing may be loading.
func (w *witness) inspect(ctx context.Context, s *session, progress name, accept bool) (changed bool, err error) {
	before := w.snapshot()
	found, err := w.compare(ctx, s, progress, before)
	if err != nil {
		return false, fmt.Errorf("looking at the tables: %w", err)
	}
	if err := lossOf(found.losses); err != nil && !accept {
		return false, err
	} else if err != nil {
		w.task.Log.Warn("going on without the rows that are lost, as asked", "loss", err)
	}
	w.restore(found.storedMarks)
	return found.Era != before.Era || !slices.Equal(found.Tables, before.Tables), nil
}

func lossOf(losses []string) error {
	const mostNamed = 5
	if len(losses) == 0 {
		return nil
	}
	if len(losses) > mostNamed {
		losses = append(losses[:mostNamed:mostNamed], fmt.Sprintf("%d more tables have lost their rows", len(losses)-mostNamed))
	}
	return engine.Lost(errors.New(strings.Join(losses, "; ")))
}

// compare changes nothing. It reads rows only of the tables whose marks leave a doubt.
func (w *witness) compare(ctx context.Context, s *session, progress name, before storedMarks) (found findings, err error) {
	names := make([]name, len(before.Tables))
	for i, m := range before.Tables {
		names[i] = m.name()
	}
	if found.Era, err = s.eraOf(ctx, progress); err != nil {
		return found, err
	}
	sightings, err := s.sight(ctx, names)
	if err != nil {
		return found, err
	}
	restored := found.Era != before.Era
	var doubtful []*sighting
	for i, m := range before.Tables {
		now := &sightings[i]
		now.Rows = m.Rows
		if now.OID != 0 && (restored || now.OID != m.OID || now.rewrittenSince(m) || m.Rows == unknownRows) {
			doubtful = append(doubtful, now)
		}
	}
	if err := s.lookInto(ctx, doubtful); err != nil {
		return found, err
	}
	for i, m := range before.Tables {
		if loss := w.judge(m, &sightings[i], restored); loss != "" {
			found.losses = append(found.losses, fmt.Sprintf("table %s %s", m.name(), loss))
		}
		if sightings[i].OID != 0 {
			found.Tables = append(found.Tables, sightings[i].tableMark)
		}
	}
	return found, nil
}

// judge says how a table has lost its rows, or nothing. restored says that the whole database was.
func (w *witness) judge(m tableMark, now *sighting, restored bool) (loss string) {
	switch {
	case now.tableMark == m, w.mayGo(m):
	case now.OID == 0:
		return "was dropped or renamed"
	case now.OID != m.OID && !restored:
		return "was made anew, or restored from a copy"
	case m.Rows == unknownRows && (restored || !now.rewrittenSince(m) || now.altered):
		// The sink's own deletes may have emptied it, and nothing points to a truncate.
	case now.Rows == noRows:
		return "was emptied"
	case restored, now.divided, now.File == m.File, now.Storage != m.Storage:
	case now.refilled:
		return "was emptied and filled again, as by a restore"
	case !now.readable:
		w.blind.Do(func() {
			w.task.Log.Warn("a table was rewritten and still has rows; without SELECT on all of them, the sink cannot tell that from a truncate and a restore", "table", m.name().String())
		})
	}
	return ""
}
