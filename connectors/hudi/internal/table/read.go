package table

import (
	"context"
	"fmt"
	"path"
	"slices"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/internal/objects"
)

// readBase passes on the rows of a slice's base file, if it has one.
func (t *Table) readBase(ctx context.Context, partition string, s *slice, withMeta *rows.Type, row func(datum []byte) error) error {
	if s.Base.Name == "" {
		return nil
	}
	name := path.Join(partition, s.Base.Name)
	if err := rows.ReadParquet(objects.ReaderAt(ctx, t.store, name), s.Base.Size, withMeta, row); err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	return nil
}

// committedBlocks returns the blocks of some logs that readers apply, in order.
func (t *Table) committedBlocks(ctx context.Context, partition string, logs []file) (blocks []block, _ error) {
	for _, log := range logs {
		found, err := t.scanLog(ctx, path.Join(partition, log.Name), log.Size)
		if err != nil {
			return nil, err
		}
		for _, b := range found {
			switch {
			case b.kind == blockCommand:
				blocks = slices.DeleteFunc(blocks, func(earlier block) bool { return earlier.headers[headerInstant] == b.headers[headerTarget] })
			case t.timeline.committed(b.headers[headerInstant]):
				blocks = append(blocks, b)
			}
		}
	}
	return blocks, nil
}

// readLogs passes on the rows of some logs, under withMeta, and the keys that they delete.
func (t *Table) readLogs(ctx context.Context, partition string, logs []file, withMeta *rows.Type, row, deleted func([]byte) error) error {
	blocks, err := t.committedBlocks(ctx, partition, logs)
	if err != nil {
		return err
	}
	var text string
	var older *rows.Type
	var upgraded []byte
	upgrade := func(datum []byte) (err error) {
		if upgraded, err = withMeta.Upgrade(upgraded[:0], older, datum); err != nil {
			return err
		}
		return row(upgraded)
	}
	for _, b := range blocks {
		each := row
		if b.kind == blockAvro {
			if each = upgrade; older == nil || text != b.headers[headerSchema] {
				text = b.headers[headerSchema]
				if older, err = rows.Parse(text); err == nil {
					err = withMeta.Extends(older)
				}
			}
		}
		if err == nil {
			err = b.readContent(objects.ReaderAt(ctx, t.store, b.path), withMeta, each, deleted)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", b.path, err)
		}
	}
	return nil
}

// readKeys passes on the key of every row that a file holds.
func (t *Table) readKeys(ctx context.Context, partition string, f file, each func(key []byte)) error {
	if !isLog(f.Name) {
		name := path.Join(partition, f.Name)
		if err := rows.ReadKeys(objects.ReaderAt(ctx, t.store, name), f.Size, each); err != nil {
			return fmt.Errorf("reading %s: %w", name, err)
		}
		return nil
	}
	return t.readLogs(ctx, partition, []file{f}, t.schema.WithMeta(), func(datum []byte) error {
		r, err := rows.SplitRow(datum)
		each(r.Key)
		return err
	}, func([]byte) error { return nil })
}
