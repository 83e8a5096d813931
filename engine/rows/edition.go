package rows

import "streamctl/engine/value"

// Once the pipeline in front of a keeper has been edited, each whole row is kept with the number of those edits.
const editsMember, rowMember = "\x01edits", "row"

// stamp returns what to store for a row that has just come.
func (k *Keeper) stamp(row value.Value) value.Value {
	if k.Task.Edits == 0 || !k.Whole {
		return row
	}
	k.builder.Reset()
	k.builder.BeginObject("")
	k.builder.Add(editsMember, value.Int64(int64(k.Task.Edits)))
	k.builder.Add(rowMember, row)
	return k.builder.Finish()
}

// unstamp returns the row in what was stored, and whether it came before the last edit.
// Such a row still tells under which key the targets have it, but none of its fields may be emitted again.
func (k *Keeper) unstamp(stored value.Value) (row value.Value, outdated bool) {
	if k.Task.Edits == 0 || !k.Whole || stored.Missing() {
		return stored, false
	}
	edits := stored.Get(editsMember)
	if edits.Missing() {
		return stored, true
	}
	return stored.Get(rowMember), edits != value.Int64(int64(k.Task.Edits))
}
