package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"streamctl/engine"
	"streamctl/engine/patch"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/formats/connectjson"
)

var (
	errPatch   = errors.New("a Debezium event cannot express this patch; put a cdc_merge with materialize: true in front")
	errPartial = errors.New("the update names only some fields, which a Debezium event would pass off as the whole row; put a cdc_merge with materialize: true in front")
)

// rowsOf returns the rows of a change event. One that the event does not have is missing.
func rowsOf(r *engine.Record) (before, after value.Value, err error) {
	switch {
	case r.Op == engine.OpTruncate:
		return before, after, nil
	case r.Marks.Has(engine.Partial):
		return before, after, errPartial
	case !r.Before.Missing() && r.Before.Kind() != value.KindObject:
		return before, after, errors.New("the value before is no object, and a Debezium event holds rows")
	case r.Op == engine.OpDelete || r.Op == engine.OpPatch:
		return r.Before, after, nil
	case r.Value.Kind() != value.KindObject:
		return before, after, errors.New("the value is no object, and a Debezium event holds rows")
	default:
		return r.Before, r.Value, nil
	}
}

func (w *Writer) addDocuments(r *engine.Record) error {
	if r.Op == engine.OpPatch {
		return errPatch
	}
	before, after, err := rowsOf(r)
	if err != nil {
		return err
	}
	if err := w.addDocument("before", before); err != nil {
		return fmt.Errorf("value before: %w", err)
	}
	err = w.addDocument("after", after)
	w.builder.Add("updateDescription", value.Null())
	return err
}

func (w *Writer) addDocument(name string, document value.Value) (err error) {
	if document.Missing() {
		w.builder.Add(name, value.Null())
		return nil
	}
	w.text, err = strict.append(w.text[:0], document)
	w.builder.AddString(name, string(w.text))
	return err
}

// addRows leaves the schemas in shape nil if the rows are to be plain JSON.
func (w *Writer) addRows(r *engine.Record, shape *eventShape) error {
	before, after, err := rowsOf(r)
	if err != nil {
		return err
	}
	for _, row := range [...]value.Value{before, after} {
		if column, found := w.placeholder.find(row); found {
			return fmt.Errorf("the column %q holds the placeholder for an unchanged TOAST value, so a reader would leave it out; choose another unavailable_value", column)
		}
	}
	if r.Op == engine.OpPatch {
		if after, err = w.rowWithPlaceholders(r); err != nil {
			return err
		}
	}
	shape.before, shape.after = narrow(r.Schema, before), r.Schema
	if r.Op == engine.OpDelete && before.Missing() && r.Key.Kind() == value.KindObject {
		// Consumers look for the deleted row's key here.
		before, shape.before = r.Key, r.KeySchema
	}
	w.builder.Add("before", cmp.Or(before, value.Null()))
	w.builder.Add("after", cmp.Or(after, value.Null()))
	if !w.envelope {
		// Only what has a type gets Debezium's encodings.
		if shape.before != nil || shape.after != nil {
			shape.before, shape.after = cmp.Or(shape.before, noColumns), cmp.Or(shape.after, noColumns)
		}
		return nil
	}
	if shape.before, err = completed(shape.before, before); err != nil {
		return fmt.Errorf("value before: %w", err)
	}
	shape.after, err = completed(shape.after, after)
	shape.before, shape.after = cmp.Or(shape.before, shape.after, noColumns), cmp.Or(shape.after, shape.before, noColumns)
	return err
}

func completed(s *schema.Schema, row value.Value) (*schema.Schema, error) {
	if s.Describes(row) {
		return s, nil
	}
	return connectjson.Complete(s, row)
}

// narrow returns the schema of the columns that a partial row has, so that no null is invented for the others.
func narrow(s *schema.Schema, row value.Value) *schema.Schema {
	lacks := func(f schema.Field) bool { return row.Get(f.Name).Missing() }
	if s == nil || row.Missing() || row.Len() >= len(s.Fields) && s.Describes(row) {
		return s
	}
	part := *s
	part.Fields = slices.DeleteFunc(slices.Clone(s.Fields), lacks)
	return &part
}

// rowWithPlaceholders writes a patch as the PostgreSQL connector writes an update that left TOAST columns alone.
func (w *Writer) rowWithPlaceholders(r *engine.Record) (_ value.Value, err error) {
	if r.Schema == nil {
		return value.Value{}, errPatch
	}
	if w.steps, err = patch.AppendSteps(w.steps[:0], r.Value); err != nil {
		return value.Value{}, err
	}
	set := make(map[string]value.Value, len(w.steps))
	for _, step := range w.steps {
		if step.Op != patch.Set || w.placeholder.matches(step.Value) {
			return value.Value{}, errPatch
		}
		set[step.Path] = step.Value
	}
	var b value.Builder
	b.BeginObject("")
	for _, field := range r.Schema.Fields {
		path := patch.Join("", field.Name)
		column, changed := set[path]
		if !changed {
			column = w.placeholder.of(field.Schema)
		}
		if column.Missing() {
			return value.Value{}, errPatch
		}
		b.Add(field.Name, column)
		delete(set, path)
	}
	if len(set) > 0 {
		return value.Value{}, errPatch
	}
	return b.Finish(), nil
}
