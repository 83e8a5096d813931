package avro

import (
	"context"
	"fmt"
	"log/slog"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/formats"
)

type decoder struct {
	registry *registry
	part     formats.Part
	header   string
	schemas  cache[schemaOfTopic, writerSchema]
	reader   reader
}

// schemaOfTopic identifies a schema. Each context of a registry has numbers of its own, and the topic's subject tells which is meant.
type schemaOfTopic struct {
	id    schemaID
	topic string
}

// writerSchema is the schema that a message was written with, in Avro's terms and in ours.
type writerSchema struct {
	root      *node
	described *schema.Schema
}

// NewDecoder returns a decoder, without calling the registry. log hears of outages.
func NewDecoder(c Config, part formats.Part, log *slog.Logger) (formats.Decoder, error) {
	registry, err := newRegistry(c.Registry, log)
	if err != nil {
		return nil, err
	}
	return &decoder{registry: registry, part: part, header: headerName(part), schemas: cache[schemaOfTopic, writerSchema]{}}, nil
}

func (d *decoder) Decode(ctx context.Context, r *engine.Record, message string) (formats.Datum, error) {
	id, body, err := unframe(r.Headers, d.header, message)
	if err != nil {
		return formats.Datum{}, err
	}
	written, err := d.schemas.get(schemaOfTopic{id, r.Origin.Topic}, func() (writerSchema, error) {
		root, err := d.registry.fetch(ctx, id, topicSubject(r.Origin.Topic, d.part))
		if err != nil {
			return writerSchema{}, err
		}
		return writerSchema{root, describe(root)}, nil
	})
	if err != nil {
		return formats.Datum{}, fmt.Errorf("%s: %w", id, err)
	}
	v, err := d.reader.message(written.root, body)
	if err != nil {
		return formats.Datum{}, fmt.Errorf("reading with %s: %w", id, err)
	}
	return formats.Datum{Value: v, Schema: written.described}, nil
}
