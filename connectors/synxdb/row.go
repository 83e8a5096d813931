package synxdb

import (
	"errors"
	"fmt"
	"slices"

	"streamctl/engine"
	"streamctl/engine/patch"
	"streamctl/engine/value"
)

// row is a record's value, spread over the columns of a table. It is reused from record to record.
type row struct {
	table *table
	// cells holds the missing value for each column that the record leaves out.
	cells []value.Value
	// removed lists the columns that a patch removes. Their cells are null.
	removed []int
	// lenient leaves out the fields that have no column.
	lenient bool
	// addsColumns says that a field which is null can do without a column until it has a value.
	addsColumns bool

	steps []patch.Step
}

func (r *row) reset(t *table) {
	r.table, r.removed = t, r.removed[:0]
	r.cells = slices.Grow(r.cells[:0], len(t.columns))[:len(t.columns)]
	clear(r.cells)
}

// read takes the row that a record writes.
func (r *row) read(t *table, record *engine.Record) (err error) {
	switch {
	case record.Op == engine.OpPatch:
		return r.readPatch(t, record.Value)
	case record.Value.Kind() == value.KindObject:
		err = r.readObject(t, record.Value)
	case record.Value.Kind() == value.KindArray:
		err = r.readArray(t, record.Value)
	default:
		return errors.New("the value is no row: it must be an object, or an array with one item per column")
	}
	if record.Marks.Has(engine.Cells) {
		for at, cell := range r.cells {
			if engine.IsEmptyCell(cell) && !t.columns[at].HoldsEmptyText() {
				r.cells[at] = value.Null()
			}
		}
	}
	return err
}

func (r *row) readArray(t *table, array value.Value) error {
	r.reset(t)
	n := 0
	for _, item := range array.Fields() {
		if n < len(r.cells) {
			r.cells[n] = item
		}
		n++
	}
	switch {
	case n < len(r.cells):
		return fmt.Errorf("the row has %d fields for %d columns, so none for column %q", n, len(r.cells), t.columns[n].name)
	case n > len(r.cells) && len(r.cells) > 0:
		return fmt.Errorf("the row has %d fields for %d columns, so some after the last, column %q", n, len(r.cells), t.columns[len(r.cells)-1].name)
	}
	return nil
}

func (r *row) readObject(t *table, object value.Value) error {
	r.reset(t)
	next := 0
	for field, v := range object.Fields() {
		// Fields mostly come in the order of the columns.
		if next < len(r.cells) && t.columns[next].name == field && r.cells[next].Missing() {
			r.cells[next] = v
			next++
			continue
		}
		at, err := r.columnOf(field, v)
		switch {
		case err != nil:
			return err
		case at < 0:
		case !r.cells[at].Missing():
			return fmt.Errorf("two fields are meant for column %q; rename or remove one with a map", t.columns[at].name)
		default:
			r.cells[at], next = v, at+1
		}
	}
	return nil
}

// columnOf returns a negative place for a field that is to be left out.
func (r *row) columnOf(field string, v value.Value) (int, error) {
	at, found := r.table.find(field)
	switch {
	case found:
		return at, nil
	case r.lenient, r.addsColumns && v.IsNull():
		return -1, nil
	}
	if err := checkColumnName(field); err != nil {
		return 0, fmt.Errorf("a field can have no column: %w; rename or remove it with a map", err)
	}
	return 0, fmt.Errorf("there is no column %.100q; add it, set ddl.add_columns, or set unknown_fields: ignore", field)
}

func (r *row) readPatch(t *table, encoded value.Value) (err error) {
	r.reset(t)
	if r.steps, err = patch.AppendSteps(r.steps[:0], encoded); err != nil {
		return err
	}
	for _, step := range r.steps {
		field, whole := step.Field()
		if !whole {
			return fmt.Errorf("the patch changes only a part of a column, at %.100q; put a cdc_merge with materialize: true in front", step.Path)
		}
		if step.Op == patch.Remove {
			step.Value = value.Null()
		}
		at, err := r.columnOf(field, step.Value)
		if err != nil {
			return err
		}
		if at < 0 {
			continue
		}
		r.cells[at], r.removed = step.Value, slices.DeleteFunc(r.removed, func(other int) bool { return other == at })
		if step.Op == patch.Remove {
			r.removed = append(r.removed, at)
		}
	}
	return nil
}

// readKey takes only the key's columns, from the first of the objects that has them all.
func (r *row) readKey(t *table, objects ...value.Value) bool {
	r.reset(t)
	return r.completeKey(objects...)
}

// completeKey fills the key's columns that the row leaves out, and reports whether the key is then known.
func (r *row) completeKey(objects ...value.Value) bool {
	for _, object := range objects {
		if object.Kind() != value.KindObject {
			continue
		}
		var room [4]int
		filled := room[:0]
		for field, v := range object.Fields() {
			if at, found := r.table.find(field); found && slices.Contains(r.table.key, at) && r.cells[at].Missing() {
				r.cells[at], filled = v, append(filled, at)
			}
		}
		if r.nullKey() == nil {
			return true
		}
		for _, at := range filled {
			r.cells[at] = value.Value{}
		}
	}
	return false
}

// nullKey returns a column of the key that has no value, if there is one.
func (r *row) nullKey() *column {
	for _, at := range r.table.key {
		if r.cells[at].IsNull() {
			return &r.table.columns[at]
		}
	}
	return nil
}
