package hudi

import (
	"errors"
	"log/slog"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/nametemplate"
)

var (
	errTruncate   = errors.New("it truncates a table; set on_truncate to apply or ignore")
	errAppendOnly = errors.New("it changes or deletes a row, but the table is only appended to; write to a table with operation: upsert, or drop such records with filter")
	errNoValues   = errors.New("it has no field with a value, so there is no column to put it in")
)

// accept spools a record, or returns the reason to reject it with. A record that is rejected changes nothing.
func (w *writer) accept(t *target, r *engine.Record) error {
	switch {
	case r.Op == engine.OpTruncate && w.config.OnTruncate != truncateApply:
		return errTruncate
	case r.Op == engine.OpTruncate:
		if t.schema != nil {
			w.touch(t)
			w.spool.add(entryTruncate, t.number, new(address), nil)
		}
		return nil
	case r.Op == engine.OpDelete || r.Value.Missing():
		return w.acceptDelete(t, r)
	default:
		return w.acceptRow(t, r)
	}
}

func (w *writer) acceptDelete(t *target, r *engine.Record) error {
	d := t.definition
	if d == nil {
		var err error
		if d, err = w.config.define("", r); err != nil {
			return err
		}
	}
	if !d.Upserts() {
		return errAppendOnly
	}
	at, err := w.addresser.find(d, r.Key, !d.RowsCanMove(), r.Before, r.Key)
	if err == nil && t.schema != nil { // A table with no schema has no row to delete.
		w.touch(t)
		w.spool.add(entryChange, t.number, &at, nil)
	}
	return err
}

func (w *writer) acceptRow(t *target, r *engine.Record) error {
	s, err := w.shapeFor(t, r)
	if err != nil {
		return err
	}
	d := s.definition
	if r.Op == engine.OpUpdate && !d.Upserts() {
		return errAppendOnly
	}
	row, err := w.encode(t, &s, r)
	if err != nil {
		return err
	}
	at, err := w.addresser.find(d, r.Key, true, r.Value, r.Key)
	if err == nil {
		err = w.tables.checkStorable(w.lifetime, at.partition)
	}
	if err != nil {
		return err
	}
	if s.schema != t.spooled {
		text, err := s.schema.Avro()
		if err != nil {
			return err
		}
		w.touch(t)
		w.spool.add(entrySchema, t.number, new(address), []byte(text))
		t.shape, t.spooled = s, s.schema
	}
	w.noteAccepted(t, r)
	if d.Upserts() && !r.Before.Missing() {
		// A change of the key would leave the row behind under the old one. Before need not hold the key.
		if old, err := w.addresser.find(d, r.Key, !d.RowsCanMove(), r.Before); err == nil && old.key != at.key {
			w.spool.add(entryChange, t.number, &old, nil)
		}
	}
	w.spool.add(entryChange, t.number, &at, row)
	return nil
}

// shapeFor returns the table's shape, or what it would start with if r were its first row.
func (w *writer) shapeFor(t *target, r *engine.Record) (s shape, err error) {
	if s = t.shape; s.schema != nil {
		return s, nil
	}
	name, err := w.tables.nameOf(nametemplate.PartsOf(r), t.folder)
	if err == nil && s.definition == nil {
		s.definition, err = w.config.define(name, r)
	}
	if s.schema = rows.Empty(name); err == nil && w.tables.declared != nil {
		s.schema, err = s.schema.Adopt(w.tables.declared)
	}
	return s, err
}

// encode returns the record's row, adding to s the columns that it needs.
func (w *writer) encode(t *target, s *shape, r *engine.Record) (row []byte, err error) {
	evolves := w.tables.declared == nil
	if evolves && r.Schema != nil && r.Value.Kind() == value.KindObject && !t.described[r.Schema] {
		if s.schema, err = s.schema.Describe(r.Schema); err != nil {
			return nil, err
		}
	}
	row, err = w.encoder.Encode(s.schema, r.Value)
	if evolves && err != nil && errors.Is(err, rows.ErrNoColumn) {
		if s.schema, err = s.schema.Infer(r.Value); err != nil {
			return nil, err
		}
		row, err = w.encoder.Encode(s.schema, r.Value)
	}
	if err == nil && len(row) == 0 {
		return nil, errNoValues
	}
	return row, err
}

func (w *writer) noteAccepted(t *target, r *engine.Record) {
	const mostSchemas = 1000
	if r.Schema != nil && !t.described[r.Schema] {
		if len(t.described) >= mostSchemas {
			clear(t.described)
		}
		t.described[r.Schema] = true
	}
	if w.encoder.Untyped != "" {
		w.task.Monitor.Count("untyped_values", 1)
		t.warnOnce(w.task.Log, "an empty array or object reads as null, because its field has no column yet; declare the column in schema to keep it", slog.String("field", w.encoder.Untyped))
	}
}
