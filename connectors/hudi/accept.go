package hudi

import (
	"cmp"
	"context"
	"errors"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/engine/value"
)

var (
	errTruncate   = errors.New("it truncates a table; set on_truncate to apply or ignore")
	errAppendOnly = errors.New("it changes or deletes a row, but the table is only appended to; write to a table with operation: upsert, or drop such records with filter")
	errPartial    = errors.New("it names only some fields of its row, and a table takes whole rows; put cdc_merge with materialize: true in front")
	errSharedKey  = errors.New("its source tells rows apart by another key than the table does, so order_by could keep a row that is deleted; remove order_by, or add the source's key to key")
	errNoFields   = errors.New("it has no field, and the table has no column yet")
)

// change is what a record would do to its table.
type change struct {
	shape
	spellings *spellings
	at        address
	// row is nil for a delete.
	row []byte
	// rank is nil unless the change says how new it is.
	rank table.Rank
}

// accept spools a record, or returns the reason to reject it with, or a surveyError. A record that is rejected changes nothing.
func (w *writer) accept(ctx context.Context, t *target, r *engine.Record) error {
	switch {
	case r.Op == engine.OpTruncate && w.config.OnTruncate != truncateApply:
		return errTruncate
	case r.Op == engine.OpTruncate:
		if t.schema != nil {
			w.touch(t)
			w.spool.add(entryTruncate, t.number, new(address), nil)
		}
		return nil
	case r.Marks.Has(engine.Partial) && !r.Value.Missing():
		return errPartial
	case t.sharesKeys && len(w.config.OrderBy) > 0:
		return errSharedKey
	}
	r = w.branches.Of(r)
	if r.Marks.Has(engine.Cells) {
		cells := *r
		cells.Value = engine.NullEmptyCells(r.Value, cmp.Or(t.schema, w.tables.declared).LacksEmptyValue)
		r = &cells
	}
	var c change
	for settled := false; !settled; {
		err := w.plan(ctx, t, r, &c)
		if err != nil || c.schema == nil { // A table with no schema has no row to delete.
			return err
		}
		if settled, err = w.checkWidening(ctx, t, c.schema); err != nil {
			return err
		}
	}
	return w.apply(t, r, &c)
}

// plan fills in c, which is valid until the next call.
func (w *writer) plan(ctx context.Context, t *target, r *engine.Record, c *change) (err error) {
	*c = (change{shape: t.shape})
	if c.definition == nil {
		if c.definition, err = w.define(t, r); err != nil {
			return err
		}
	}
	row, deletes := r.Value, r.Op == engine.OpDelete || r.Value.Missing()
	if (deletes || r.Op == engine.OpUpdate) && !c.definition.Upserts() {
		return errAppendOnly
	}
	ranked := len(w.config.OrderBy) > 0
	if deletes {
		row, ranked = r.Before, ranked && w.deletesAsOf(r)
	}
	if !deletes || ranked {
		c.row, err = w.encode(t, &c.shape, r, row)
		if deletes {
			c.row = nil // The row before only had to show the types of its columns, whether or not it is whole.
		} else if err != nil {
			return err
		}
	}
	if ranked {
		if c.rank, err = table.RankOf(c.schema, row, w.config.OrderBy); err != nil {
			return err
		}
		// Debezium puts zeros in a row before for what PostgreSQL has not logged. They are not worth remembering.
		if deletes && c.rank.StartsWithZero() {
			c.rank = nil
		}
	}
	if c.spellings, err = w.spellingsFor(ctx, t, c.shape); err != nil {
		return err
	}
	if c.at, err = w.addresser.find(c.spellings, r, row, !deletes || !c.definition.RowsCanMove()); err != nil || deletes {
		return err
	}
	return w.tables.checkStorable(ctx, c.at.partition)
}

// deletesAsOf reports whether a delete says how new it is. One that the engine has
// made stands for a row that has moved or is filtered out, and so must keep no later row out.
func (w *writer) deletesAsOf(r *engine.Record) bool {
	for _, field := range w.config.OrderBy {
		if !r.Before.Get(field).Present() {
			return false
		}
	}
	return r.Move == nil && !r.Marks.Has(engine.Tentative)
}

// encode returns a row of r, having changed s as far as the row needs and the table allows.
func (w *writer) encode(t *target, s *shape, r *engine.Record, row value.Value) (datum []byte, err error) {
	schema, declared := s.schema, w.tables.declared
	if schema == nil {
		schema = rows.Empty(avroName(s.definition.Name))
	}
	grows := declared == nil && row.Kind() == value.KindObject
	switch {
	case declared != nil && s.schema == nil:
		schema, err = schema.Adopt(declared, false)
	case grows && r.Schema != nil && !t.described[r.Schema]:
		schema, err = t.growth.Describe(schema, r.Schema, row)
	}
	if err != nil {
		return nil, err
	}
	s.schema = schema
	if datum, err = w.encoder.Encode(schema, row); err == nil && len(datum) > 0 {
		return datum, nil
	}
	if row, err = schema.DocumentsAsText(r.Schema, row); err != nil {
		return nil, err
	}
	// The schema's earlier rows may have had only nulls where this one has text.
	if grows && r.Schema != nil {
		if schema, err = t.growth.Describe(schema, r.Schema, row); err != nil {
			return nil, err
		}
	}
	if grows {
		if schema, err = t.growth.Cover(schema, row); err != nil {
			return nil, err
		}
		s.schema = schema
	}
	if datum, err = w.encoder.Encode(schema, row); err == nil && len(datum) == 0 {
		return nil, errNoFields
	}
	return datum, err
}

func (w *writer) apply(t *target, r *engine.Record, c *change) error {
	w.touch(t)
	if c.row != nil && c.schema != t.spooled {
		text, err := c.schema.Avro()
		if err != nil {
			return err
		}
		w.spool.add(entrySchema, t.number, new(address), []byte(text))
		t.spooled = c.schema
	}
	t.shape, t.spellings = c.shape, c.spellings
	d := c.definition
	// The folder goes by the row, and the key by the record.
	t.strayed = t.strayed || r.Marks.Has(engine.KeyApart) && w.addresser.ownKeys && d.Upserts() && len(d.PartitionBy) > 0
	if c.row == nil {
		w.spoolChange(t, c.at, nil, c.rank)
		return nil
	}
	t.noteDescribed(r.Schema)
	// The engine turns a change of the table's key into a delete and a row, but only if the record's key is an object.
	if d.Upserts() && !r.Before.Missing() && r.Key.Kind() != value.KindObject {
		if old, err := w.addresser.find(c.spellings, r, r.Before, !d.RowsCanMove()); err == nil && old.key != c.at.key {
			w.spoolChange(t, old, nil, nil)
		}
	}
	w.spoolChange(t, c.at, c.row, c.rank)
	return nil
}

// spoolChange adds a row to the open batch, or without one a delete. Either reaches the key however the table has spelled it.
func (w *writer) spoolChange(t *target, at address, row []byte, rank table.Rank) {
	remove := func(at address) {
		// A row before may hold defaults in place of what the source has not logged, so no rank may hold a delete back.
		if rank == nil || row == nil {
			w.spool.add(entryChange, t.number, &at, nil)
		}
		if rank != nil {
			w.spool.add(entryDeleteAsOf, t.number, &at, rank.Append(nil))
		}
	}
	if odd := t.spellings.oddKeys[at.key]; len(odd) > 0 {
		usual := at
		at.key, at.bucket = odd[0].key, odd[0].bucket
		for _, other := range append(odd[:len(odd):len(odd)], usual) {
			if other.key != at.key || other.partition != at.partition && !t.definition.RowsCanMove() {
				remove(other)
			}
		}
	}
	if row == nil {
		remove(at)
	} else {
		w.spool.add(entryChange, t.number, &at, row)
	}
}
