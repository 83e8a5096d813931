package hudi

import (
	"context"
	"slices"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/engine"
	"streamctl/engine/kit/scratch"
)

// tableCopy is the rows of one commit by their keys, since a table has no way to look one up.
type tableCopy struct {
	schema *rows.Type
	shelf  *scratch.Shelf
	buffer []byte
}

// version is a row in one partition. A key should have no more than one.
type version struct {
	partition string
	// seqNo names the commit that wrote it. Compaction keeps that.
	seqNo, data []byte
}

func stampOf(versions []version) (stamp engine.RowStamp) {
	for _, v := range versions {
		stamp += engine.RowStamp(string(v.seqNo) + " " + v.partition + ";")
	}
	return stamp
}

func decodeVersions(stored string) (versions []version) {
	for c := (rows.Cursor{Rest: []byte(stored)}); len(c.Rest) > 0; {
		versions = append(versions, version{string(c.Text()), c.Text(), c.Text()})
	}
	return versions
}

func (c *tableCopy) get(key string) ([]version, error) {
	stored, err := c.shelf.Get(key)
	return decodeVersions(stored), err
}

func (c *tableCopy) apply(partition string, row rows.Row) error {
	versions, err := c.get(string(row.Key))
	if err != nil {
		return err
	}
	versions = slices.DeleteFunc(versions, func(v version) bool { return v.partition == partition })
	if len(row.Data) > 0 {
		versions = append(versions, version{partition, row.SeqNo, row.Data})
	}
	c.buffer = c.buffer[:0]
	for _, v := range versions {
		c.buffer = rows.AppendText(rows.AppendText(rows.AppendText(c.buffer, v.partition), v.seqNo), v.data)
	}
	return c.shelf.Put(string(row.Key), c.buffer)
}

// copyOf reads a table unless it has done so since the last renew.
func (b *readBack) copyOf(ctx context.Context, folder string) (*tableCopy, error) {
	if c := b.copies[folder]; c != nil {
		return c, nil
	}
	stored, err := b.writer.tables.table(folder)
	if err != nil {
		return nil, err
	}
	if b.scratch == nil {
		if b.scratch, err = scratch.Open(b.workingDir, "streamctl-hudi-", b.writer.task.Log); err != nil {
			return nil, err
		}
	}
	c := new(tableCopy)
	err = engine.NewBackoff(b.writer.task.Log, "reading the table").Persist(ctx, func() (err error) {
		for _, shelf := range b.outdated {
			if err := shelf.Clear(); err != nil {
				return err
			}
		}
		c.shelf, b.outdated = b.scratch.NewShelf(), nil
		if c.schema, err = stored.EachChange(ctx, c.apply); err != nil {
			b.outdated = append(b.outdated, c.shelf)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// Records must be encoded under a schema that is no older than the copy's.
	delete(b.writer.byFolder, folder)
	b.copies[folder] = c
	return c, nil
}
