package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/engine/value/plaintext"
)

// A table's properties do not tell all about its keys and folders. The Connect sink leaves out a key
// generator that was chosen by type, and Hudi's releases differ in the text of a key. A stored row shows both.

// operationColumn is a sixth meta column, by which Flink marks rows as deleted.
const operationColumn = "_hoodie_operation"

var errEnough = errors.New("no more rows are needed")

// sample is a stored row.
type sample struct {
	schema         *rows.Type
	data           []byte
	key, partition string
}

// readSample returns a row of the newest file, or nil.
func (t *Table) readSample(ctx context.Context) (s *sample, _ error) {
	f, err := t.newestFile(ctx)
	if err != nil || f.Name == "" || t.schema == nil {
		return nil, err
	}
	withMeta, err := t.keeping(ctx, t.schema.WithMeta(), f.partition, f.slice())
	if err != nil {
		return nil, err
	}
	err = t.readSlice(ctx, f.partition, f.slice(), withMeta, func(datum []byte) error {
		r, err := rows.SplitRow(datum)
		if err != nil {
			return err
		}
		s = &sample{withMeta.WithoutMeta(), bytes.Clone(r.Data), string(r.Key), f.partition}
		return errEnough
	}, ignore)
	if errors.Is(err, errEnough) {
		return s, nil
	}
	return nil, err
}

// learnConventions completes the definition of another writer's table, and returns the parts of one of its keys, if it has any.
// It fails if new rows would get other keys or folders than that writer gives them.
func (t *Table) learnConventions(ctx context.Context) ([]Part, error) {
	s, err := t.readSample(ctx)
	if s == nil {
		return nil, err
	}
	d := &t.properties.Definition
	if s.schema.Has(operationColumn) {
		return nil, fmt.Errorf("its rows are a log of changes (%s), which streamctl does not merge; write to a new table", operationColumn)
	}
	if i := slices.IndexFunc(d.Key, func(field string) bool { return s.schema.Column(field).IsRecord() }); i >= 0 {
		return nil, fmt.Errorf("its key is a field within %q, and it does not say which; name that in key, as in %[1]s.id", d.Key[i])
	}
	keyErr := s.checkKey(d)
	if keyErr != nil && len(d.Key) == 1 {
		d.NamedKey = true
		if d.NamedKey = s.checkKey(d) == nil; d.NamedKey {
			keyErr = nil
		}
	}
	// Once the table is taken over, the row may be ours, whose key may be the record's own.
	if err := errors.Join(keyErr, s.checkFolder(d)); err != nil && t.claim.Number == 0 {
		return nil, fmt.Errorf("%w, so they come from a key generator that streamctl cannot follow; write to a new table", err)
	}
	if len(d.Key) == 0 {
		return nil, nil
	}
	return d.KeyParts(s.key), nil
}

func (s *sample) checkKey(d *Definition) error {
	if len(d.Key) == 0 {
		return nil
	}
	parts, err := s.parts(d.Key, d.KeyParts(s.key))
	if err != nil {
		return err
	}
	// Values that streamctl would reject tell nothing.
	if key, rejected := d.RecordKey(parts); rejected == nil && key != s.key {
		return fmt.Errorf("its keys are not the values of %v: %.60q stands for %.60q", d.Key, s.key, key)
	}
	return nil
}

func (s *sample) checkFolder(d *Definition) error {
	parts, err := s.parts(d.PartitionBy, d.PartitionParts(s.partition))
	if err != nil {
		return err
	}
	if folder, rejected := d.Partition(parts); rejected == nil && folder != s.partition {
		return fmt.Errorf("its folders are not the values of %v: %.60q stands for %.60q", d.PartitionBy, s.partition, folder)
	}
	return nil
}

// parts returns the values of some fields. A time or a decimal is spelled as in stored, if that has the same value.
func (s *sample) parts(fields []string, stored []Part) ([]Part, error) {
	parts := make([]Part, len(fields))
	for i, field := range fields {
		v, err := s.schema.Field(s.data, field)
		parts[i].Null = v.Missing()
		if err == nil && !v.Missing() {
			parts[i].Text, err = plaintext.Of(v)
		}
		if err != nil {
			return nil, err
		}
		if column := s.schema.Column(field); stored != nil && column.HasSpellings() &&
			column.Respell(stored[i].Text, rows.Style{}) == column.Respell(parts[i].Text, rows.Style{}) {
			parts[i] = stored[i]
		}
	}
	return parts, nil
}
