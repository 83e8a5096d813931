package synxdb

import (
	"context"
	"errors"
	"slices"
	"strings"

	"streamctl/connectors/synxdb/internal/ddl"
	"streamctl/engine"
	"streamctl/engine/kit/nametemplate"
	"streamctl/engine/value"
)

var (
	_ engine.Placer = (*offsetWriter)(nil)
	_ engine.Placer = (*stagingWriter)(nil)
)

// Place implements engine.Placer.
func (w *offsetWriter) Place(ctx context.Context, r *engine.Record) (engine.Place, error) {
	return w.pipeline.planner.place(ctx, r)
}

// Place implements engine.Placer.
func (w *stagingWriter) Place(ctx context.Context, r *engine.Record) (engine.Place, error) {
	return w.pipeline.planner.place(ctx, r)
}

func (p *planner) place(ctx context.Context, r *engine.Record) (place engine.Place, err error) {
	err = p.persist(ctx, func() error {
		to, err := p.route(ctx, nametemplate.PartsOf(r))
		switch {
		case err != nil:
		case to.table != nil:
			place = p.config.placeIn(to.table, r)
		case errors.Is(to.unroutable, errNoTable) && to.name != name{} && p.config.makesTables():
			place, err = p.placeInNewTable(ctx, to.name, r)
		}
		return err
	})
	place.AppliesTruncate = p.config.OnTruncate == policyApply
	return place, err
}

// makesTables reports whether a missing table may be there by the time that its records are loaded.
func (c *config) makesTables() bool {
	return c.DDL.CreateTables || slices.Contains(c.DDL.Allow, string(ddl.CreateTable))
}

func (c *config) placeIn(t *table, r *engine.Record) engine.Place {
	if t.unfit != nil {
		return engine.Place{}
	}
	place := engine.Place{Name: t.name.String(), Replaces: len(t.key) > 0 && c.replaces(r), KeyChosen: len(c.Key) > 0}
	for _, at := range t.key {
		place.Key = append(place.Key, spelling(r, t.columns[at].name, func(field string) bool {
			found, exists := t.find(field)
			return exists && found == at
		}))
	}
	return place
}

// placeInNewTable answers for the table that the sink is going to create, whose key is the config's or the record's.
func (p *planner) placeInNewTable(ctx context.Context, n name, r *engine.Record) (engine.Place, error) {
	c := p.config
	n, refusal, err := p.placeNew(ctx, name{n.schema, fold(n.table)})
	if refusal != nil || err != nil {
		return engine.Place{}, err
	}
	place := engine.Place{Name: n.String(), Replaces: c.replaces(r), KeyChosen: len(c.Key) > 0}
	if len(c.Key) == 0 && r.Key.Kind() == value.KindObject {
		for member := range r.Key.Fields() {
			place.Key = append(place.Key, strings.Clone(member))
		}
	}
	for _, column := range c.Key {
		place.Key = append(place.Key, spelling(r, column, func(field string) bool { return fold(field) == fold(column) }))
	}
	return place, nil
}

// spelling returns the name of the field that a record has for a column, or else the column's own.
func spelling(r *engine.Record, column string, isFor func(field string) bool) string {
	for _, object := range []value.Value{r.Value, r.Before, r.Key} {
		for field := range object.Fields() {
			if object.Kind() == value.KindObject && isFor(field) {
				return strings.Clone(field) // The engine keeps it, and should not keep the record with it.
			}
		}
	}
	return column
}
