package merge

import (
	"streamctl/engine"
	"streamctl/engine/patch"
	"streamctl/engine/value"
)

// Overlay is Merge for an update whose row is an object that may leave fields out,
// which then keep their values. After a delete it gives an insert: there is nothing to keep.
func (w *Window) Overlay(r *engine.Record) error {
	w.seek(r)
	at, found := w.index[string(w.key)]
	if !found {
		w.index[string(w.key)] = len(w.slots)
		w.add(r, nil)
		return nil
	}
	change := *r
	switch earlier := &w.slots[at].record; {
	case earlier.Op == engine.OpDelete:
		earlier.Op = engine.OpInsert
	case earlier.Op == engine.OpPatch || !covers(r.Value, earlier.Value):
		change.Op, change.Value = engine.OpPatch, patch.Setting(r.Value)
	}
	return w.Merge(&change)
}

// covers reports whether the fields of earlier are the first fields of later.
func covers(later, earlier value.Value) bool {
	var room [32]string
	names := room[:0]
	for name := range earlier.Fields() {
		names = append(names, name)
	}
	for name := range later.Fields() {
		if len(names) == 0 || name != names[0] {
			break
		}
		names = names[1:]
	}
	return len(names) == 0
}
