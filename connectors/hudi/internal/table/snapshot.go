package table

import (
	"context"

	"streamctl/connectors/hudi/internal/rows"
)

// EachChange passes on what leads to the rows of the last commit, each key's changes in order. A row
// with no Data is a delete. It changes nothing, and returns the rows' schema, which is nil if there is none yet.
func (t *Table) EachChange(ctx context.Context, each func(partition string, row rows.Row) error) (*rows.Type, error) {
	err := t.eachGroup(ctx, func(g *group) error {
		return t.readSlice(ctx, g.partition, g.latest(), t.schema.WithMeta(), func(datum []byte) error {
			row, err := rows.SplitRow(datum)
			if err != nil {
				return err
			}
			return each(g.partition, row)
		}, func(key []byte) error { return each(g.partition, rows.Row{Key: key}) })
	})
	return t.schema, err
}

// Older compares two ranks in the form that Rank.Append gives.
func Older(a, b []byte) (bool, error) {
	first, err := decodeRank(a)
	if err != nil {
		return false, err
	}
	second, err := decodeRank(b)
	return first.olderThan(second), err
}
