package synxdb

// window folds the changes to each row of one table into one. The zero window is ready.
type window struct {
	slots []slot
	index map[string]int
}

// slot is a row's change. It is zero if another row has taken its key.
type slot struct {
	*edit
	// anew says that the row has been deleted and inserted again, so nothing of the old one may stay.
	anew bool
	// written is what a deleted row is to be until the delete.
	written *slot
}

// all yields the slots, each after the one that it has to follow.
func (w *window) all(yield func(slot) bool) {
	for _, s := range w.slots {
		if s.written != nil && !yield(*s.written) || s.edit != nil && !yield(s) {
			return
		}
	}
}

func (w *window) reset() {
	clear(w.slots)
	clear(w.index)
	w.slots = w.slots[:0]
}

// rename carries a row's changes over to a new key, in place of those that are there.
func (w *window) rename(from, to string) {
	if at, found := w.index[to]; found {
		w.slots[at] = slot{}
		delete(w.index, to)
	}
	if at, found := w.index[from]; found {
		renamed := *w.slots[at].edit
		renamed.key, w.index[to] = to, at
		w.slots[at].edit, w.slots[at].written = &renamed, nil
		delete(w.index, from)
	}
}

// merge reports false, and does nothing, if the window must be loaded before the change.
// free says that no foreign key needs to see the states in between.
func (w *window) merge(t *table, later *edit, free bool) bool {
	at, found := w.index[later.key]
	if !found {
		if w.index == nil {
			w.index = map[string]int{}
		}
		w.index[later.key], w.slots = len(w.slots), append(w.slots, slot{edit: later, anew: later.anew})
		return true
	}
	switch earlier := &w.slots[at]; {
	case later.verb == verbDelete && earlier.verb == verbDelete:
	case later.verb == verbDelete && t.cascades && !free:
		// The row must still be written, if its delete is to take along the rows that refer to it.
		*earlier = slot{edit: later, written: &slot{edit: earlier.edit, anew: earlier.anew}}
	case later.verb == verbDelete:
		*earlier = slot{edit: later}
	case earlier.verb != verbDelete && !later.anew:
		earlier.edit = overlay(t, earlier.edit, later)
	case later.verb == verbPatch, t.referenced() && (t.cascades || t.triggers) && !later.anew && !free:
		return false
	default:
		*earlier = slot{edit: later, anew: true}
	}
	return true
}

// overlay returns the change that has the effect of two.
func overlay(t *table, earlier, later *edit) *edit {
	if !later.uses.keepsAny() && !t.frozen && (later.verb == verbPut || earlier.verb == verbPatch) {
		return later
	}
	both := &edit{verb: min(earlier.verb, later.verb), key: later.key, inexact: later.inexact}
	use, plain := make([]byte, len(t.columns)), true
	for at := range use {
		use[at] = useValue
	}
	var old, field []byte
	olds, fields := earlier.fields, later.fields
	for _, at := range t.others {
		old, olds = cutField(olds)
		field, fields = cutField(fields)
		if use[at] = later.uses.of(at); use[at] == useKeep || !t.columns[at].updatable {
			use[at], field = earlier.uses.of(at), old
		}
		both.fields, plain = append(both.fields, field...), plain && use[at] == useValue
	}
	if !plain {
		both.uses = uses(use)
	}
	return both
}

func (s slot) action(t *table) action {
	switch {
	case s.verb == verbDelete:
		return actDelete
	case s.verb == verbPatch:
		return actPatch
	case s.anew && t.referenced():
		return actRenew
	case s.anew || t.isReplacedBy(s.uses):
		return actReplace
	}
	return actUpsert
}

// isReplacedBy reports whether a delete and an insert can stand in for an update.
func (t *table) isReplacedBy(u uses) bool { return !t.reacts() && !t.frozen && !u.keepsAny() }
