package synxdb

import (
	"context"
	"maps"
	"slices"

	"streamctl/engine"
	"streamctl/engine/kit/nametemplate"
)

// Place leaves a missing table without a place, as it is then only refused records that show.
func (b *readBack) Place(ctx context.Context, r *engine.Record) (engine.Place, error) {
	to, err := b.route(ctx, nametemplate.PartsOf(r))
	if to.table == nil || err != nil {
		return engine.Place{}, err
	}
	place := b.planner.config.placeIn(to.table, r)
	place.AppliesTruncate = b.planner.config.OnTruncate == policyApply
	return place, nil
}

// Written goes by the history in the progress table.
func (b *readBack) Written(ctx context.Context, _ []byte) (places []engine.StoredPlace, _ error) {
	for _, written := range slices.Sorted(maps.Keys(b.planner.history.snapshot().Tables)) {
		var to route
		err := b.persist(ctx, func() (err error) {
			to, err = b.planner.lookUp(ctx, parseName(written))
			return err
		})
		if err != nil {
			return nil, err
		}
		if t := to.table; t != nil {
			b.tables[t.name.String()] = t
			places = append(places, engine.StoredPlace{Name: t.name.String(), Stores: []string{t.name.String()}})
		}
	}
	return places, nil
}

// HasRows implements engine.Mender.
func (b *readBack) HasRows(ctx context.Context, place string) (has bool, err error) {
	t := b.tables[place]
	err = b.persist(ctx, func() error {
		rows, err := b.link.query(ctx, sql("SELECT 1 FROM "+t.name.quoted()+" LIMIT 1"))
		if err != nil {
			return t.blame(err)
		}
		has = len(rows) > 0
		return nil
	})
	return has, err
}
