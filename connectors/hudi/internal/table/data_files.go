package table

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/internal/objects"
)

// dataFile is a file with its place in the table.
type dataFile struct {
	partition string
	file
}

func (f dataFile) path() string { return path.Join(f.partition, f.Name) }

// slice returns a slice of the file alone.
func (f dataFile) slice() *slice {
	if isLog(f.Name) {
		return &slice{Logs: []file{f.file}}
	}
	return &slice{Base: f.file}
}

// fileWithRows returns one of the files that a commit has put rows in, without its size.
func (c *commit) fileWithRows() (_ dataFile, found bool) {
	for _, partition := range slices.Sorted(maps.Keys(c.Stats)) {
		for _, stat := range c.Stats[partition] {
			if stat.Writes > 0 && stat.Path != "" {
				return dataFile{partition, file{Name: path.Base(stat.Path)}}, true
			}
		}
	}
	return dataFile{}, false
}

// newestFile returns the file that got rows last. It has no name if there is none.
func (t *Table) newestFile(ctx context.Context) (dataFile, error) {
	writes := t.timeline.writes()
	for _, in := range slices.Backward(writes) {
		c, err := t.readCommit(ctx, in)
		if err != nil {
			return dataFile{}, err
		}
		if f, found := c.fileWithRows(); found {
			// It is gone if its partition has been deleted.
			if f.Size, err = t.store.Size(ctx, f.path()); !errors.Is(err, fs.ErrNotExist) {
				return f, err
			}
		}
	}
	if len(writes) == 0 {
		return dataFile{}, nil
	}
	// The Connect sink also commits while its topic is idle, until all commits with rows are archived.
	return t.newestListedFile(ctx)
}

func (t *Table) newestListedFile(ctx context.Context) (newest dataFile, _ error) {
	v, err := t.readView(ctx)
	if err != nil {
		return newest, err
	}
	var newestInstant string
	consider := func(f dataFile, instant string) {
		if instant > newestInstant {
			newest, newestInstant = f, instant
		}
	}
	for _, partition := range slices.Sorted(maps.Keys(v.partitions)) {
		for _, g := range v.live(partition) {
			s := g.latest()
			if s.Base.Name != "" {
				consider(dataFile{partition, s.Base}, s.Instant)
			}
			// A log's name has the instant of its slice, so only its blocks say when it was written.
			for _, log := range slices.Backward(s.Logs) {
				blocks, err := t.committedBlocks(ctx, partition, []file{log})
				if err != nil {
					return newest, err
				}
				if len(blocks) > 0 {
					consider(dataFile{partition, log}, blocks[len(blocks)-1].headers[headerInstant])
					break
				}
			}
		}
	}
	return newest, nil
}

// baseSchema returns the type of the rows in a base file, or nil if the file does not say.
func (t *Table) baseSchema(ctx context.Context, f dataFile) (stored *rows.Type, _ error) {
	text, err := rows.ParquetSchema(objects.ReaderAt(ctx, t.store, f.path()), f.Size)
	if err == nil && text != "" {
		stored, err = rows.Parse(text)
	}
	if err != nil {
		return nil, fmt.Errorf("the schema of %s: %w", f.path(), err)
	}
	return stored, nil
}

// sliceSchemas returns the types that the rows of a slice are stored under, oldest first.
func (t *Table) sliceSchemas(ctx context.Context, partition string, s *slice) (schemas []*rows.Type, _ error) {
	if s.Base.Name != "" {
		stored, err := t.baseSchema(ctx, dataFile{partition, s.Base})
		if err != nil {
			return nil, err
		}
		if stored != nil {
			schemas = append(schemas, stored)
		}
	}
	blocks, err := t.committedBlocks(ctx, partition, s.Logs)
	if err != nil {
		return nil, err
	}
	var last string
	for _, b := range blocks {
		if text := b.headers[headerSchema]; b.kind != blockDelete && text != last {
			stored, err := rows.Parse(text)
			if err != nil {
				return nil, fmt.Errorf("the schema of %s: %w", b.path, err)
			}
			schemas, last = append(schemas, stored), text
		}
	}
	return schemas, nil
}

// newestSchema returns the type of the rows that were written last, or nil if no file says.
func (t *Table) newestSchema(ctx context.Context) (*rows.Type, error) {
	f, err := t.newestFile(ctx)
	if err != nil || f.Name == "" {
		return nil, err
	}
	schemas, err := t.sliceSchemas(ctx, f.partition, f.slice())
	if err != nil {
		return nil, err
	}
	if len(schemas) == 0 {
		return nil, fmt.Errorf("neither its commits nor its newest file, %s, hold its schema; write to it once with Spark, which stores the schema, or write to a new table", f.path())
	}
	return schemas[len(schemas)-1], nil
}
