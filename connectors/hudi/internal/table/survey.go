package table

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"streamctl/connectors/hudi/internal/rows"
)

// The methods here change nothing. What they find includes rows that a log has since replaced or deleted.

func (t *Table) eachGroup(ctx context.Context, each func(*group) error) (err error) {
	defer func() { err = t.explain(err) }()
	if err := t.refresh(ctx); err != nil || t.properties == nil {
		return err
	}
	if err := t.load(ctx); err != nil {
		return err
	}
	for _, partition := range slices.Sorted(maps.Keys(t.files.partitions)) {
		for _, g := range t.files.live(partition) {
			if err := each(g); err != nil {
				return err
			}
		}
	}
	return nil
}

// EachPartition passes on the partition of every file group.
func (t *Table) EachPartition(ctx context.Context, each func(partition string)) error {
	return t.eachGroup(ctx, func(g *group) error {
		each(g.partition)
		return nil
	})
}

// EachKey passes on the key of every row.
func (t *Table) EachKey(ctx context.Context, each func(partition, key string)) error {
	return t.eachGroup(ctx, func(g *group) error {
		for _, f := range g.latest().files() {
			if err := t.readKeys(ctx, g.partition, f, func(key []byte) { each(g.partition, string(key)) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// CheckUpgrade fails with a rows.LossError if a row does not fit a schema that extends the table's.
func (t *Table) CheckUpgrade(ctx context.Context, schema *rows.Type) error {
	withMeta := schema.WithMeta()
	return t.eachGroup(ctx, func(g *group) error {
		if err := t.checkSchema(schema); err != nil {
			return fmt.Errorf("another writer has changed its schema: %w", err)
		}
		return t.readSlice(ctx, g.partition, g.latest(), withMeta, ignore, ignore)
	})
}
