// Package convert is the convert operator.
package convert

import (
	"context"
	_ "embed" // for the reference page
	"fmt"

	"streamctl/engine"
	"streamctl/engine/value"
)

//go:embed doc.md
var doc string

// Operator is the convert operator.
var Operator = engine.Type[engine.Operator]{Name: "convert", Doc: doc, New: func() engine.Operator { return new(config) }}

const oplogFormat = "mongodb_oplog"

type config struct {
	From    string `yaml:"from" enum:"json,extended_json,mongodb_oplog" doc:"Format of the values that come in as bytes."`
	To      string `yaml:"to" enum:"json,extended_json" doc:"Format in which values leave as bytes."`
	KeyFrom string `yaml:"key_from" enum:"json,extended_json" doc:"Format of the keys that come in as bytes."`
	KeyTo   string `yaml:"key_to" enum:"json,extended_json" doc:"Format in which keys leave as bytes."`
}

func (c *config) Validate() []engine.Problem {
	switch {
	case *c == config{}:
		return []engine.Problem{{Message: "convert has nothing to do; set from, to, key_from or key_to"}}
	case c.From == oplogFormat && c.KeyFrom != "":
		return []engine.Problem{{Key: "key_from", Message: "mongodb_oplog takes each key from its entry; remove key_from"}}
	default:
		return nil
	}
}

func (c *config) Traits() engine.OperatorTraits {
	traits := engine.OperatorTraits{Stateful: c.From == oplogFormat}
	if c.To != "" {
		traits.Needs, traits.Emits = engine.Structured, engine.Bytes
	}
	if c.From != "" {
		traits.Needs = engine.Bytes
	}
	if c.From != "" && c.To == "" {
		traits.Emits = engine.Structured
	}
	return traits
}

func (c *config) Open(_ context.Context, task engine.Task, state engine.State) (engine.Processor, error) {
	values := &converter{key: chain(newReader(c.KeyFrom), newWriter(c.KeyTo)), value: chain(newReader(c.From), newWriter(c.To))}
	if c.From == oplogFormat {
		return openOplog(task.Log, state, values)
	}
	return values, nil
}

// converter turns each record into one record.
type converter struct {
	key, value conversion
}

func (*converter) Flush(*engine.Output) error { return nil }

func (c *converter) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		c.convert(&batch[i], out)
	}
	return nil
}

func (c *converter) convert(r *engine.Record, out *engine.Output) {
	key, keyErr := c.key.apply(r.Key)
	row, rowErr := c.value.apply(r.Value)
	before, beforeErr := c.value.apply(r.Before)
	switch {
	case keyErr != nil:
		out.Reject(r, fmt.Errorf("key: %w", keyErr))
	case rowErr != nil:
		out.Reject(r, rowErr)
	case beforeErr != nil:
		out.Reject(r, fmt.Errorf("value before: %w", beforeErr))
	default:
		converted := out.Emit(r)
		converted.Key, converted.Value, converted.Before = key, row, before
	}
}

// conversion changes one value. A nil conversion changes nothing.
type conversion func(value.Value) (value.Value, error)

// apply leaves a missing value missing: a tombstone never becomes a null.
func (c conversion) apply(v value.Value) (value.Value, error) {
	if c == nil || v.Missing() {
		return v, nil
	}
	return c(v)
}

func chain(first, second conversion) conversion {
	if first == nil {
		return second
	}
	return func(v value.Value) (value.Value, error) {
		v, err := first(v)
		if err != nil {
			return v, err
		}
		return second.apply(v)
	}
}
