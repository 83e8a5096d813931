package placement

import (
	"errors"
	"fmt"

	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/rows"
	"streamctl/engine/value"
)

// follows reports whether the row that r changes must be followed in State, because its key does not give
// the fields that its place goes by. A key that is no object names no fields, so the table's first row decides.
func follows(to *route, r *engine.Record) bool {
	if to.Key == nil || !r.ChangesRow() {
		return false
	}
	if r.Key.Kind() == value.KindObject {
		if !to.rekeys && to.contradicted(r) {
			r.Marks |= engine.KeyApart
		}
		return to.rekeys || r.Marks.Has(engine.KeyApart)
	}
	mine := to.table()
	if !mine.KeyAgrees && !mine.KeyDiffers && !r.Value.Missing() {
		mine.KeyDiffers = !rows.KeyGives(r.Key, r.Value, to.Key)
	}
	return mine.KeyDiffers
}

// contradicted reports whether this change or an earlier one of its table had another value in its row than in its key,
// as when another job has mapped the row. A value of another kind may be the same in another encoding.
func (r *route) contradicted(change *engine.Record) bool {
	mine := r.table()
	if mine.KeyDiffers || change.Op == engine.OpPatch || change.Value.Missing() {
		return mine.KeyDiffers
	}
	for name, member := range change.Key.Fields() {
		field := change.Value.Get(name)
		if field == member {
			continue
		}
		a, fieldIsInteger := keys.Integer(field)
		b, memberIsInteger := keys.Integer(member)
		if fieldIsInteger && memberIsInteger && a != b || field.Kind() == value.KindString && member.Kind() == value.KindString {
			mine.KeyDiffers = true
		}
	}
	return mine.KeyDiffers
}

// keyByFields serves a place that goes by fields of the row, for a record whose row is not followed in State.
// It leaves the form of those fields in g.form, and makes them the key of a delete that has nothing else.
func (g *Guard) keyByFields(to *route, r *engine.Record) (refusal error) {
	if !to.rekeys && r.ChangesRow() {
		return nil
	}
	row := r.Value
	if row.Missing() {
		row = r.Before
	}
	g.form.Reset()
	for _, name := range to.Key {
		g.form.Add(row.Get(name))
	}
	if r.Key.Missing() || r.Marks.Has(engine.LooseKey) {
		// Nothing but these fields tells such rows apart, so 7 and "7" are meant to be one.
		g.form.Types = append(g.form.Types[:0], g.form.Spellings...)
		return nil
	}
	if !r.Value.Missing() {
		switch mine := to.table(); {
		case mine.KeyDiffers:
		case rows.KeyGives(r.Key, r.Value, to.Key):
			mine.KeyAgrees = true
		case r.ChangesRow():
			return fmt.Errorf("its key is not its (%s), by which %s finds rows, although that was so for the rows before it; put a key_by with those fields in front", list(to.Key), to.Name)
		default:
			mine.KeyDiffers = true
		}
		return nil
	}
	if r.Marks.Has(engine.Tentative) && r.IsTombstone() && !rows.KeyGives(r.Key, r.Before, to.Key) {
		return rows.ErrOtherKey
	}
	key, found := g.fieldsOf(to, r.Before)
	if !found {
		if key, refusal = g.keyOfTombstone(to, r); refusal != nil {
			return refusal
		}
		// A key that is no object says nothing of the field's type, so it counts as that of the table's rows.
		g.form.Read(key)
		if types := to.table().Types[to.class(&g.form)]; types != "" && r.Key.Kind() != value.KindObject {
			g.form.Types = append(g.form.Types[:0], types...)
		}
	}
	r.Op, r.Key, r.KeySchema, r.Marks = engine.OpDelete, key, nil, r.Marks&^engine.KeyApart
	return nil
}

// fieldsOf returns the fields that a place goes by, and whether row has them all.
func (g *Guard) fieldsOf(to *route, row value.Value) (_ value.Value, found bool) {
	g.builder.Reset()
	g.builder.BeginObject("")
	found = true
	for _, name := range to.Key {
		field := row.Get(name)
		g.builder.Add(name, field)
		found = found && !field.Missing()
	}
	return g.builder.Finish(), found
}

// keyOfTombstone returns the fields that a place goes by, for a delete that has only its key.
func (g *Guard) keyOfTombstone(to *route, r *engine.Record) (key value.Value, refusal error) {
	key, found := g.keyAsFields(to, r)
	switch mine := to.table(); {
	case found && !mine.KeyDiffers && (mine.KeyAgrees || r.Key.Kind() == value.KindObject):
		return key, nil
	case mine.KeyAgrees || mine.KeyDiffers:
		return key, fmt.Errorf("it deletes by its key alone, and %s finds rows by (%s), which that key does not give. On the convert that reads the topic, "+
			"set key_from if the key holds those fields. Otherwise set as: upserts there, and %s", to.Name, list(to.Key), rows.FillAnew)
	case g.task.Incomplete:
		return key, fmt.Errorf("it deletes by its key alone, and no row has shown yet whether that key is the (%s) by which %s finds rows. "+
			"If it is, replay the record with --force once a row has passed", list(to.Key), to.Name)
	default:
		// No row of its table has come this way, as when compaction has left only the tombstone.
		g.task.Monitor.Count("deletes_of_unknown_rows", 1)
		return key, errNoRow
	}
}

// errNoRow turns down a delete that has nothing to remove. It is no reason to reject it.
var errNoRow = errors.New("the row is unknown")

// keyAsFields reads r's key as the fields that a place goes by.
func (g *Guard) keyAsFields(to *route, r *engine.Record) (_ value.Value, found bool) {
	if r.Key.Kind() == value.KindObject {
		key, found := g.fieldsOf(to, r.Key)
		return key, found && !r.Marks.Has(engine.KeyApart)
	}
	g.builder.Reset()
	g.builder.BeginObject("")
	found = len(to.Key) == 1 || to.table().KeyAgrees
	for _, name := range to.Key {
		member := rows.KeyMember(r.Key, name)
		g.builder.Add(name, member)
		found = found && !member.Missing()
	}
	return g.builder.Finish(), found
}
