package avroformat

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/formats"
	"streamctl/internal/nametemplate"
)

type encoder struct {
	registry *registry
	part     formats.Part
	// subject is the template that subjectKey sets.
	subject    nametemplate.Template
	subjectKey string
	// fixed is nil unless schemaKey gives a schema.
	fixed     *plan
	schemaKey string

	targets cache[nametemplate.Parts, *target]
	plans   cache[*schema.Schema, *plan]
	writer  writer
}

// plan is a schema to write with.
type plan struct {
	text string
	root *node
}

// target is a subject, with what was written under it.
type target struct {
	subject string
	ids     cache[string, uint32]
	// inferred fits the last value that came without a schema.
	inferred *schema.Schema
	// last spares most records the look-up in ids.
	last   *plan
	lastID uint32
}

// NewEncoder returns an encoder, without calling the registry. log hears of outages.
func NewEncoder(c Config, part formats.Part, log *slog.Logger) (formats.Encoder, error) {
	registry, err := newRegistry(c.Registry, log)
	if err != nil {
		return nil, err
	}
	e := &encoder{
		registry: registry, part: part, subject: c.Registry.Subject, subjectKey: "registry.subject", schemaKey: "avro_schema",
		targets: cache[nametemplate.Parts, *target]{}, plans: cache[*schema.Schema, *plan]{},
		writer: writer{missingAsNull: c.MissingAsNull},
	}
	fixed := c.Schema
	if part == formats.Key {
		e.subject, e.subjectKey = c.Registry.KeySubject, "registry.key_subject"
		fixed, e.schemaKey = c.KeySchema, "avro_key_schema"
	}
	if fixed != "" {
		if e.fixed, err = newPlan(fixed); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func newPlan(text string) (*plan, error) {
	root, err := parseSchema(text, nil)
	if err != nil {
		return nil, err
	}
	return &plan{text, root}, nil
}

// Encode writes the body first, so that a rejected record registers no schema.
func (e *encoder) Encode(ctx context.Context, r *engine.Record, d formats.Datum) (string, error) {
	if len(WithoutSchemaID(r.Headers, e.part)) != len(r.Headers) {
		return "", fmt.Errorf("the record still has the header %s, by which a consumer would misread the new message; remove the header", headerName(e.part))
	}
	parts := nametemplate.PartsOf(r)
	t, err := e.targets.get(parts, func() (*target, error) {
		subject, err := e.subjectOf(parts)
		return &target{subject: subject, ids: cache[string, uint32]{}}, err
	})
	if err != nil {
		return "", err
	}
	p, inferred := e.fixed, t.inferred
	switch {
	case p != nil:
		err = e.writer.message(p.root, d.Value)
	case d.Schema != nil:
		p, err = e.write(d.Schema, d.Value)
	default:
		if p, inferred, err = e.writeInferred(t.inferred, d.Value); err != nil && t.inferred != nil {
			p, inferred, err = e.writeInferred(nil, d.Value)
		}
	}
	if err != nil {
		return "", err
	}
	if p != t.last {
		id, err := t.ids.get(p.text, func() (uint32, error) { return e.registry.idOf(ctx, t.subject, p.text, e.schemaKey) })
		if err != nil {
			return "", err
		}
		t.last, t.lastID = p, id
	}
	t.inferred = inferred
	return frame(t.lastID, e.writer.buf), nil
}

func (e *encoder) subjectOf(parts nametemplate.Parts) (string, error) {
	if e.subject.IsSet() {
		return e.subject.Expand(parts)
	}
	topic := cmp.Or(parts.Topic, parts.Table.String())
	if topic == "" {
		return "", fmt.Errorf("the record has neither a topic nor a table to name its subject after; set %s", e.subjectKey)
	}
	return topic + "-" + string(e.part), nil
}

func (e *encoder) write(s *schema.Schema, v value.Value) (*plan, error) {
	p, err := e.plans.get(s, func() (*plan, error) {
		text, err := derive(s)
		if err != nil {
			return nil, err
		}
		return newPlan(text)
	})
	if err != nil {
		return nil, err
	}
	return p, e.writer.message(p.root, v)
}

func (e *encoder) writeInferred(earlier *schema.Schema, v value.Value) (*plan, *schema.Schema, error) {
	s, err := infer(earlier, v)
	if err != nil {
		return nil, nil, err
	}
	p, err := e.write(s, v)
	return p, s, err
}
