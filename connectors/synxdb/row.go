package synxdb

import (
	"errors"
	"fmt"
	"slices"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/jsonvalue"
	"streamctl/internal/patch"
)

// row is a record's value, spread over the columns of a table. It is reused from record to record.
type row struct {
	table *table
	// cells holds the missing value for each column that the record leaves out.
	cells []value.Value
	// verbatim says that the cells are exactly the fields of an object, under the columns' own names.
	verbatim bool
	// lenient leaves out the fields that have no column.
	lenient bool
	// addsColumns says that a field which is null can do without a column until it has a value.
	addsColumns bool

	steps   []patch.Step
	builder value.Builder
}

func (r *row) reset(t *table) {
	r.table, r.verbatim = t, false
	r.cells = slices.Grow(r.cells[:0], len(t.columns))[:len(t.columns)]
	clear(r.cells)
}

// read takes the row that a record writes.
func (r *row) read(t *table, record *engine.Record) (err error) {
	switch {
	case record.Op == engine.OpPatch:
		err = r.readPatch(t, record.Value)
	case record.Value.Kind() == value.KindObject:
		err = r.readObject(t, record.Value)
	case record.Value.Kind() == value.KindArray:
		return r.readArray(t, record.Value)
	default:
		return errors.New("the value is no row: it must be an object, or an array with one item per column")
	}
	if err != nil || !isDocument(record) {
		return err
	}
	return r.adaptDocument(record.Op != engine.OpPatch)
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
	r.verbatim = true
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
			r.verbatim = false
		case !r.cells[at].Missing():
			return fmt.Errorf("two fields are meant for column %q; rename or remove one with a map", t.columns[at].name)
		default:
			r.cells[at], next = v, at+1
			r.verbatim = r.verbatim && t.columns[at].name == field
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
	case r.lenient, r.addsColumns && isNull(v):
		return -1, nil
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
		if at >= 0 {
			r.cells[at] = step.Value
		}
	}
	return nil
}

// isDocument reports whether a record holds a MongoDB document, or a patch to one.
func isDocument(record *engine.Record) bool {
	startsWithID := func(object value.Value) bool {
		for field := range object.Fields() {
			return field == "_id"
		}
		return false
	}
	return record.Op != engine.OpAppend && record.Schema == nil && (startsWithID(record.Key) || startsWithID(record.Value))
}

// adaptDocument keeps a string a string in a JSON column. A field that a whole document lacks may
// have been removed, so it becomes null, unless its column has a default and so is the database's own.
func (r *row) adaptDocument(whole bool) error {
	for at, cell := range r.cells {
		switch c := &r.table.columns[at]; {
		case whole && cell.Missing() && !c.defaulted:
			r.cells[at], r.verbatim = value.Null(), false
		case cell.Kind() == value.KindString && c.valueType == valueType{class: classJSON}:
			text, err := jsonvalue.Append(nil, cell)
			if err != nil {
				return c.blame(err)
			}
			r.cells[at], r.verbatim = value.String(string(text)), false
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
		if isNull(r.cells[at]) {
			return &r.table.columns[at]
		}
	}
	return nil
}

// dropFrozen leaves out the columns that keep their value in a row that exists.
func (r *row) dropFrozen() {
	for _, at := range r.table.others {
		if !r.table.columns[at].updatable {
			r.cells[at], r.verbatim = value.Value{}, false
		}
	}
}

func (r *row) whole() bool { return !slices.ContainsFunc(r.cells, value.Value.Missing) }

// object returns the cells under the columns' names.
func (r *row) object() value.Value {
	r.builder.BeginObject("")
	for at, cell := range r.cells {
		r.builder.Add(r.table.columns[at].name, cell)
	}
	return r.builder.Finish()
}

// patch returns the steps that set the cells.
func (r *row) patch() value.Value {
	r.steps = r.steps[:0]
	for at, cell := range r.cells {
		if !cell.Missing() {
			r.steps = append(r.steps, patch.Step{Op: patch.Set, Path: patch.Join("", r.table.columns[at].name), Value: cell})
		}
	}
	return patch.Encode(r.steps)
}

func (c *column) blame(err error) error { return fmt.Errorf("column %q: %w", c.name, err) }
