// Package keyby is the key_by operator.
package keyby

import (
	"context"
	_ "embed" // for the reference page
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/keys"
)

//go:embed doc.md
var doc string

// Operator is the key_by operator.
var Operator = engine.Type[engine.Operator]{Name: "key_by", Doc: doc, New: func() engine.Operator { return new(config) }}

type config struct {
	Fields []string `yaml:"fields" doc:"Fields that become the key. A dotted name reaches into nested objects. Without it, the record's own key is used."`
}

func (c *config) Validate() []engine.Problem {
	var problems []engine.Problem
	for i, field := range c.Fields {
		if field == "" || slices.Contains(c.Fields[:i], field) {
			problems = append(problems, engine.Problem{Key: fmt.Sprintf("fields.%d", i), Message: "name each field once, and none with an empty name"})
		}
	}
	return problems
}

func (c *config) Traits() engine.OperatorTraits {
	traits := engine.OperatorTraits{Shuffles: true, Pointwise: true}
	if len(c.Fields) > 0 {
		traits.Needs, traits.Rekeys = engine.Structured, true
	}
	return traits
}

func (c *config) Open(context.Context, engine.Task, engine.State) (engine.Processor, error) {
	return &processor{fields: c.Fields}, nil
}

type processor struct {
	fields  []string
	builder value.Builder
	// The last row schema, and the key schema that was made from it.
	rowSchema, madeSchema *schema.Schema
}

func (*processor) Flush(*engine.Output) error { return nil }

func (p *processor) Process(batch []engine.Record, out *engine.Output) error {
	if len(p.fields) == 0 {
		out.Records = append(out.Records, batch...)
		return nil
	}
	for i := range batch {
		if err := p.rekey(&batch[i], out); err != nil {
			out.Reject(&batch[i], err)
		}
	}
	return nil
}

func (p *processor) rekey(r *engine.Record, out *engine.Output) error {
	var key value.Value
	var err error
	switch {
	case r.Op.IsFence():
		key = r.Key
	case r.Op == engine.OpPatch:
		// Its value is steps, and the other fields of the row are unknown.
		if key, err = p.keyFrom(r.Key); err != nil {
			return errors.New("a patch holds only part of a row, so it cannot get a new key; put a cdc_merge with materialize: true in front")
		}
	case r.Op == engine.OpDelete || r.Value.Missing():
		key, err = p.keyFrom(r.Before, r.Key)
	default:
		if key, err = p.keyFrom(r.Value); err == nil && r.Op != engine.OpAppend {
			p.deleteOldKey(r, key, out)
		}
	}
	if err == nil {
		emitted := out.Emit(r)
		emitted.Key, emitted.KeySchema = key, p.keySchema(r.Schema)
	}
	return err
}

// deleteOldKey keeps a row from staying behind under the key that a change took from it.
func (p *processor) deleteOldKey(update *engine.Record, key value.Value, out *engine.Output) {
	if update.Before.Missing() {
		return
	}
	old, err := p.keyFrom(update.Before)
	if err != nil || old == key || slices.Equal(keys.Append(nil, old), keys.Append(nil, key)) {
		return
	}
	removal := out.Emit(update)
	removal.Op, removal.Key, removal.KeySchema, removal.Value = engine.OpDelete, old, p.keySchema(update.Schema), value.Value{}
}

// keyFrom takes each field from the first row that has it.
func (p *processor) keyFrom(rows ...value.Value) (value.Value, error) {
	p.builder.Reset()
	p.builder.BeginObject("")
	for _, name := range p.fields {
		var field value.Value
		for _, row := range rows {
			// Some sources fill the row before a delete with nulls, apart from its primary key.
			if found := lookUp(row, name); !found.Missing() && (field.Missing() || field.Kind() == value.KindNull) {
				field = found
			}
		}
		if field.Missing() {
			return field, fmt.Errorf("it has no field %q to make its key from", name)
		}
		p.builder.Add(name, field)
	}
	return p.builder.Finish(), nil
}

// keySchema returns nil unless the row's schema has every field at its top level.
func (p *processor) keySchema(row *schema.Schema) *schema.Schema {
	if row == p.rowSchema {
		return p.madeSchema
	}
	p.rowSchema, p.madeSchema = row, nil
	key := &schema.Schema{Type: schema.Struct}
	for _, name := range p.fields {
		field := row.Field(name)
		if field == nil {
			return nil
		}
		key.Fields = append(key.Fields, schema.Field{Name: name, Schema: field})
	}
	p.madeSchema = key
	return key
}

// lookUp prefers a field whose own name has dots in it to a nested one.
func lookUp(row value.Value, name string) value.Value {
	if field := row.Get(name); !field.Missing() {
		return field
	}
	if outer, inner, dotted := strings.Cut(name, "."); dotted {
		return lookUp(row.Get(outer), inner)
	}
	return value.Value{}
}
