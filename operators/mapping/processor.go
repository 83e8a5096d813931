package mapping

import (
	"errors"
	"fmt"
	"slices"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/expression"
)

type processor struct {
	*plan
	rowSchemas, keySchemas schemaCache
	builder                value.Builder
	// earlier is the record that expressions see for the row before.
	earlier engine.Record
}

func (*processor) Flush(*engine.Output) error { return nil }

func (p *processor) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		if mapped, err := p.mapRecord(&batch[i]); err != nil {
			out.Reject(&batch[i], err)
		} else {
			out.Emit(&mapped)
		}
	}
	return nil
}

func (p *processor) mapRecord(r *engine.Record) (mapped engine.Record, err error) {
	mapped = *r
	switch {
	case r.Op.IsFence():
		return mapped, nil
	case r.Op == engine.OpPatch:
		return mapped, errors.New("a patch holds only part of a row, so it cannot be mapped; put a cdc_merge with materialize: true in front")
	case r.Value.Kind() == value.KindObject:
		if mapped.Value, err = p.mapRow(r, assignment.apply); err != nil {
			return mapped, err
		}
	case !r.Value.Missing() && r.Value.Kind() != value.KindNull:
		return mapped, errors.New("the value is not an object, so it has no fields to map")
	}
	if r.Before.Kind() == value.KindObject {
		p.earlier = *r
		p.earlier.Value = r.Before
		if mapped.Before, err = p.mapRow(&p.earlier, assignment.applyToBefore); err != nil {
			return mapped, fmt.Errorf("in the row before: %w", err)
		}
	}
	if mapped.Key, err = p.mapKey(r.Key); err != nil {
		return mapped, err
	}
	if mapped.Size() > max(engine.MaxRecordSize, r.Size()) {
		return mapped, fmt.Errorf("the result is larger than the limit of %d MiB for a record", engine.MaxRecordSize>>20)
	}
	mapped.Schema, mapped.KeySchema = p.rowSchemas.get(r.Schema), p.keySchemas.get(r.KeySchema)
	return mapped, nil
}

func (p *processor) mapRow(r *engine.Record, assign func(assignment, *node, *engine.Record) error) (value.Value, error) {
	root := &node{value: r.Value}
	for _, name := range p.removals {
		root.remove(name)
	}
	if err := root.rename(p.renames); err != nil {
		return value.Value{}, err
	}
	for _, a := range p.assignments {
		if err := assign(a, root, r); err != nil {
			return value.Value{}, fmt.Errorf("cannot set %q: %w", a.field, err)
		}
	}
	root.build(&p.builder)
	row := p.builder.Finish()
	// A level of nesting takes at least this many bytes, so a shorter row cannot be too deep.
	const bytesPerLevel = 7
	if len(row.Payload()) < bytesPerLevel*value.MaxDepth {
		return row, nil
	}
	return row, row.Validate()
}

func (a assignment) apply(row *node, r *engine.Record) error {
	v, err := a.Value(r)
	if err != nil {
		return err
	}
	return row.set(a.field, v)
}

// applyToBefore leaves the field out if what it held cannot be told. That is
// no fault, because the row before may be incomplete, but the field's unmapped
// value must not stay: the assignment may be there to mask it.
func (a assignment) applyToBefore(row *node, r *engine.Record) error {
	if a.Reads(expression.Op|expression.Before|expression.Clock) || a.apply(row, r) != nil {
		row.remove(a.field)
	}
	return nil
}

// mapKey renames the members of a key along with their fields. Keys are
// compared without those names, so the record stays with its subtask.
func (p *processor) mapKey(key value.Value) (value.Value, error) {
	if key.Kind() != value.KindObject || !slices.ContainsFunc(p.renames, func(r rename) bool { return !key.Get(r.from).Missing() }) {
		return key, nil
	}
	var names []string
	p.builder.BeginObject("")
	for name, member := range key.Fields() {
		if name = p.newName(name); slices.Contains(names, name) {
			p.builder.Reset()
			return key, fmt.Errorf("the key would have two members named %q; choose another new name", name)
		}
		names = append(names, name)
		p.builder.Add(name, member)
	}
	return p.builder.Finish(), nil
}

func (p *plan) newName(name string) string {
	for _, r := range p.renames {
		if r.from == name {
			return r.to
		}
	}
	return name
}
