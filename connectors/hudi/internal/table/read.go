package table

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/internal/objects"
)

// readBase passes on the rows of a slice's base file, if it has one, under withMeta, which extends the table's schema.
func (t *Table) readBase(ctx context.Context, partition string, s *slice, withMeta *rows.Type, row func(datum []byte) error) (err error) {
	if s.Base.Name == "" {
		return nil
	}
	f := dataFile{partition, s.Base}
	var stored *rows.Type
	if t.properties.foreign {
		if stored, err = t.baseSchema(ctx, f); err != nil {
			return err
		}
	} else if t.retypedBy(withMeta.WithoutMeta()) {
		stored = t.schema.WithMeta()
	}
	if stored != nil {
		row, err = upgrading(withMeta, stored, row), t.checkUpgrade(withMeta, stored)
	}
	if err == nil {
		err = rows.ReadParquet(objects.ReaderAt(ctx, t.store, f.path()), f.Size, cmp.Or(stored, withMeta), row)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", f.path(), err)
	}
	return nil
}

// checkUpgrade says why rows that are stored under one type cannot be read under another.
func (t *Table) checkUpgrade(withMeta, stored *rows.Type) error {
	if t.properties.foreign {
		return withMeta.Resolves(stored)
	}
	return withMeta.Extends(stored)
}

// keeping returns withMeta, extended by the columns that another writer has dropped since it wrote a slice.
func (t *Table) keeping(ctx context.Context, withMeta *rows.Type, partition string, s *slice) (*rows.Type, error) {
	if !t.properties.foreign {
		return withMeta, nil
	}
	schemas, err := t.sliceSchemas(ctx, partition, s)
	for _, stored := range slices.Backward(schemas) {
		withMeta = withMeta.Keeping(stored)
	}
	return withMeta, err
}

// retypedBy reports whether a schema that extends the table's changes the type of a column.
func (t *Table) retypedBy(schema *rows.Type) bool { return t.schema != nil && schema.Retypes(t.schema) }

// upgrading returns a function that takes rows of an older type, and passes them on under a newer one.
func upgrading(newer, older *rows.Type, row func([]byte) error) func([]byte) error {
	var upgraded []byte
	return func(datum []byte) (err error) {
		if upgraded, err = newer.Upgrade(upgraded[:0], older, datum); err != nil {
			return err
		}
		return row(upgraded)
	}
}

// readSlice passes on the rows of a slice's base file, and then its logs' rows and deleted keys.
func (t *Table) readSlice(ctx context.Context, partition string, s *slice, withMeta *rows.Type, row, deleted func([]byte) error) error {
	if err := t.readBase(ctx, partition, s, withMeta, row); err != nil {
		return err
	}
	return t.readLogs(ctx, partition, s.Logs, withMeta, row, deleted)
}

func ignore([]byte) error { return nil }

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
	var upgrade func([]byte) error
	for _, b := range blocks {
		each := row
		if b.kind == blockAvro {
			if upgrade == nil || text != b.headers[headerSchema] {
				var older *rows.Type
				text = b.headers[headerSchema]
				if older, err = rows.Parse(text); err == nil {
					err = t.checkUpgrade(withMeta, older)
				}
				upgrade = upgrading(withMeta, older, row)
			}
			each = upgrade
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
	}, ignore)
}
