package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"streamctl/engine"
	"streamctl/internal/jsonvalue"
	"streamctl/internal/mirror"
)

// scanTarget makes every row a suspect. It goes first, so that a row which the source then lacks cannot be a new one.
func (c *check) scanTarget(ctx context.Context) error {
	listed := 0
	for _, place := range c.places {
		if slices.Contains(c.shared, place) {
			continue
		}
		err := c.target.Scan(ctx, place, func(rows []mirror.Held) error {
			for _, row := range rows {
				if err := c.ledger.put(suspect{Address: row.Address, Stamp: row.Stamp}); err != nil {
					return err
				}
			}
			listed += len(rows)
			c.progress("listing the target's keys: %d", listed)
			return nil
		})
		if err != nil {
			return fmt.Errorf("listing %s: %w", place, err)
		}
	}
	return nil
}

func (c *check) scanSources(ctx context.Context) error {
	var read, total int64
	for _, from := range c.flow.feeds {
		rows, err := c.flow.contents[from.Source].Estimate(ctx, from.Table)
		if err != nil {
			return err
		}
		total += rows
	}
	c.Log.Info("comparing", "node", c.flow.Sink.ID, "collections", len(c.flow.feeds), "about", total)
	for n, from := range c.flow.feeds {
		err := c.flow.contents[from.Source].Scan(ctx, from.Table, func(rows []engine.Record) error {
			read += int64(len(rows))
			c.progress("comparing: %d of about %d", read, max(read, total))
			for chunk := range slices.Chunk(rows, batchRows) {
				if err := c.compare(ctx, n, chunk); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func digestOf(row *engine.Record) uint64 { return xxhash.Sum64String(row.Value.Payload()) }

// compare clears the rows of the target that agree with some rows of a feed, and files claims on the others.
func (c *check) compare(ctx context.Context, feed int, rows []engine.Record) error {
	type origin struct {
		row    *engine.Record
		result int
	}
	var records []engine.Record
	var origins []origin
	source := c.flow.feeds[feed].Source
	for i := range rows {
		results, rejected, err := c.flow.pass(source, rows[i])
		if err == nil && len(c.flow.Operators) > 0 {
			err = c.flow.checkTimeless(source, rows[i], results)
		}
		if err != nil {
			return err
		}
		if rejected {
			c.tally.rejected++
		}
		for n := range results {
			records, origins = append(records, results[n]), append(origins, origin{&rows[i], n})
		}
	}
	comparisons, err := c.target.Compare(ctx, records)
	if err != nil {
		return err
	}
	c.tally.compared += int64(len(records))
	for i, found := range comparisons {
		if found.Same {
			if err := c.ledger.agree(found.Address); err != nil {
				return err
			}
			continue
		}
		row := origins[i].row
		if found.Address == (mirror.Address{}) {
			found.Address = sourceAddress(row)
		}
		err := c.ledger.dispute(found.Held, &claim{
			Feed: feed, Result: origins[i].result, KeyKind: row.Key.Kind(), Key: []byte(row.Key.Payload()),
			Digest: digestOf(row), Size: max(row.Size(), records[i].Size()),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sourceAddress names a row that has no address in the target.
func sourceAddress(row *engine.Record) mirror.Address {
	key, err := jsonvalue.Append(nil, row.Key)
	if err != nil {
		key = []byte(row.Key.Payload())
	}
	return mirror.Address{Place: row.Table.String(), Key: string(key)}
}
