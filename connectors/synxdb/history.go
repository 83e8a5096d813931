package synxdb

import (
	"maps"
	"slices"
	"sync"
)

// severalSplits stands in tableHistory.Split for a table whose changes have come from more than one.
const severalSplits = "*"

// tableHistory is what the source has written to one table. It is stored with the progress, and immutable.
type tableHistory struct {
	// Columns are those that a record has named. The others are the database's own, and no change touches them.
	Columns []string `json:"columns,omitempty"`
	// Split is where the changes come from, and Newest the latest of their times, in milliseconds.
	// Both are kept only for a table that has a foreign key.
	Split  string `json:"split,omitempty"`
	Newest int64  `json:"newest,omitempty"`
}

// storedHistory is a history as the progress table holds it.
type storedHistory struct {
	Tables map[string]tableHistory `json:"tables,omitempty"`
	// Incomplete says that rows were written before the history began.
	Incomplete bool `json:"incomplete,omitempty"`
}

// history is what the source has written to all tables. It is safe for concurrent use.
type history struct {
	mu     sync.Mutex
	stored storedHistory
}

func (h *history) restore(stored storedHistory) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stored = stored
}

func (h *history) snapshot() storedHistory {
	h.mu.Lock()
	defer h.mu.Unlock()
	return storedHistory{maps.Clone(h.stored.Tables), h.stored.Incomplete}
}

func (h *history) incomplete() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stored.Incomplete
}

func (h *history) of(n name) (_ tableHistory, written bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	past, written := h.stored.Tables[n.String()]
	return past, written
}

// mayOutrunChildren reports whether a foreign key passes a change on to a table that is fed from other splits.
func (h *history) mayOutrunChildren(ch *change) bool {
	return (ch.verb == verbDelete || ch.oldKey != "") && slices.ContainsFunc(ch.table.referrers, func(k *foreignKey) bool {
		child, _ := h.of(k.childName())
		return k.acts() && child.comesApart(ch.record.Origin.Split)
	})
}

// add takes over what a trail has seen.
func (h *history) add(tr *trail) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stored.Tables == nil {
		h.stored.Tables = map[string]tableHistory{}
	}
	past := h.stored.Tables[tr.table.name.String()]
	for at, written := range tr.written {
		if column := tr.table.columns[at].name; written && !tr.known[at] && !slices.Contains(past.Columns, column) {
			past.Columns = append(slices.Clip(past.Columns), column)
		}
	}
	h.stored.Tables[tr.table.name.String()] = past.with(tr.Split, tr.Newest)
}

// comesApart reports whether the table gets changes that are in no order with those of a split.
func (t tableHistory) comesApart(split string) bool { return t.Split != "" && t.Split != split }

// with returns the history after more changes.
func (t tableHistory) with(split string, millis int64) tableHistory {
	if t.Split == "" {
		t.Split = split
	} else if split != "" && split != t.Split {
		t.Split = severalSplits
	}
	t.Newest = max(t.Newest, millis)
	return t
}

// trail is one table's history as a compiler carries it on through a batch.
type trail struct {
	tableHistory
	table *table
	// Both are indexed by column. known is what written was at the start.
	written, known []bool
	// unwritten counts the columns outside the key that are not written.
	unwritten  int
	incomplete bool
}

func (h *history) trailOf(t *table) *trail {
	tr := &trail{table: t, known: make([]bool, len(t.columns)), incomplete: h.incomplete()}
	tr.tableHistory, _ = h.of(t.name)
	for _, column := range tr.Columns {
		if at, found := t.index[column]; found && at != generated {
			tr.known[at] = true
		}
	}
	tr.written = slices.Clone(tr.known)
	for _, at := range t.others {
		if !tr.written[at] {
			tr.unwritten++
		}
	}
	return tr
}

// learn notes the columns that a row names.
func (tr *trail) learn(r *row) {
	if tr.unwritten == 0 {
		return
	}
	for _, at := range tr.table.others {
		if !tr.written[at] && !r.cells[at].Missing() {
			tr.written[at] = true
			tr.unwritten--
		}
	}
}

// fromSource reports whether a column is the source's, so that a whole row without it has lost its value.
// Before the history began, documents wrote to every column without a default.
func (tr *trail) fromSource(at int, document bool) bool {
	return tr.written[at] || tr.incomplete && document && !tr.table.columns[at].defaulted
}
