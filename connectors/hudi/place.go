package hudi

import (
	"context"
	"slices"

	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/kit/nametemplate"
)

var _ engine.Placer = (*writer)(nil)

// targetOf returns nil for a record that has no table, which Write rejects or ignores.
func (w *writer) targetOf(ctx context.Context, r *engine.Record) (*target, error) {
	parts := nametemplate.PartsOf(r)
	if t := w.byParts[parts]; t != nil {
		return t, nil
	}
	if folder, err := w.tables.folderOf(parts); err == nil && w.tables.checkStorable(ctx, folder) == nil {
		return w.target(ctx, folder)
	}
	return nil, nil
}

// Place implements engine.Placer.
func (w *writer) Place(ctx context.Context, r *engine.Record) (engine.Place, error) {
	t, err := w.targetOf(ctx, r)
	if t == nil {
		return engine.Place{}, err
	}
	d := t.definition
	if d == nil {
		// Unless the config says what a new table is for, its first row does.
		if r.Value.Missing() && !w.config.wantsUpserts() {
			return engine.Place{}, nil
		}
		if d, err = w.define(t, r); err != nil {
			return engine.Place{}, nil //nolint:nilerr // Write rejects the record for that reason.
		}
		if !r.Value.Missing() && !r.Key.Missing() {
			t.definition = d // The answer must hold even if this record is rejected.
		}
	}
	place := engine.Place{Name: w.tables.label(t.folder), Replaces: d.Upserts(), AppliesTruncate: w.config.OnTruncate == truncateApply}
	if place.Replaces && !w.addresser.goesByOwnKey(d, r) {
		place.Key, place.KeyChosen = d.Key, len(w.config.Key) > 0
	}
	t.sharesKeys = t.sharesKeys || r.Op != engine.OpAppend && dropsSourceKey(d, r)
	return place, nil
}

// dropsSourceKey reports whether a table's key lacks a member of the key that the row of r had at its source.
func dropsSourceKey(d *table.Definition, r *engine.Record) bool {
	key := r.Key
	if r.Identity != nil {
		key = keys.AtSource(r.Identity.Key)
		if key == r.Identity.Key {
			return false
		}
	}
	for name := range key.Fields() {
		if !slices.Contains(d.Key, name) {
			return true
		}
	}
	return false
}
