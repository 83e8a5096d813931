package hudi

import (
	"cmp"
	"errors"
	"fmt"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/engine/kit/nametemplate"
	"streamctl/engine/schema"
	"streamctl/engine/value"
)

var errNoKey = errors.New("it has no key to upsert by; set key, or operation: append")

// target is a table as the writer knows it, which is ahead of what is committed.
type target struct {
	folder string
	shape
	growth    rows.Growth
	spellings *spellings
	// keySample shows how another writer spells the table's keys, or is nil.
	keySample []table.Part
	offsets   offsetTracker
	// described holds the records' schemas whose fields the table has.
	described map[*schema.Schema]bool
	// number is the table's place in the open batch, or -1.
	number int
	// spooled is the schema that the open blob last gave for the table.
	spooled *rows.Type
	// strayed says that the open batch may have rows whose folder does not follow from their key, though the definition says so.
	strayed bool
	// sharesKeys says that several rows of the source may have one key here. When one of them
	// is deleted, the engine writes another in its place, which order_by could take for late.
	sharesKeys bool
}

// shape is what a record may change of its table. The schema is nil until the table's first row, and the definition until that is in sight.
type shape struct {
	definition *table.Definition
	schema     *rows.Type
}

// define returns the definition of a new table whose first row is r.
func (w *writer) define(t *target, r *engine.Record) (*table.Definition, error) {
	name, err := w.tables.nameOf(nametemplate.PartsOf(r), t.folder)
	if err != nil {
		return nil, err
	}
	c := w.config
	d := &table.Definition{Name: name, CopyOnWrite: c.TableType == copyOnWrite, Key: c.Key, PartitionBy: c.PartitionBy}
	hasKey := r.Key.Present()
	if !c.wantsUpserts() && (c.Operation == operationAppend || r.Op == engine.OpAppend || !hasKey) {
		return d, nil
	}
	d.Buckets = cmp.Or(c.Buckets, defaultBuckets)
	switch {
	case len(d.Key) > 0:
	case r.Key.Kind() == value.KindObject:
		for field := range r.Key.Fields() {
			if err := checkField(field); err != nil {
				return nil, fmt.Errorf("its key field %q: %w", field, err)
			}
			d.Key = append(d.Key, field)
		}
	case hasKey:
		d.Key = []string{rows.RecordKeyColumn} // The key has no name, and this column is where it shows.
	}
	if len(d.Key) == 0 {
		return nil, errNoKey
	}
	return d, nil
}

// noteDescribed takes nil for a record with no schema.
func (t *target) noteDescribed(s *schema.Schema) {
	const mostSchemas = 1000
	if s == nil || t.described[s] {
		return
	}
	if len(t.described) >= mostSchemas {
		clear(t.described)
	}
	t.described[s] = true
}
