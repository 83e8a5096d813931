package debezium

import (
	"cmp"
	"slices"
	"strings"

	"streamctl/engine"
	"streamctl/engine/schema"
)

// eventShape is all that the schemas of a written event depend on.
type eventShape struct {
	table   engine.Table
	mongodb bool
	// before and after describe the rows of a relational event.
	before, after *schema.Schema
}

type eventSchema struct {
	event *schema.Schema
	// documentKey describes the key of a MongoDB event.
	documentKey *schema.Schema
}

// eventSchemas hands out one schema per shape, so that its text is written once.
type eventSchemas struct {
	server string
	known  map[eventShape]eventSchema
}

// mostEventShapes bounds the cache, which inferred schemas would fill without end.
const mostEventShapes = 1024

var (
	requiredString = &schema.Schema{Type: schema.String}
	optionalString = &schema.Schema{Type: schema.String, Optional: true}
	requiredInt64  = &schema.Schema{Type: schema.Int64}
	optionalInt64  = &schema.Schema{Type: schema.Int64, Optional: true}
	documentText   = schema.Of(schema.LogicalJSON)
	noColumns      = &schema.Schema{Type: schema.Struct, Optional: true}

	timestampFields = []schema.Field{field("ts_ms", optionalInt64), field("ts_us", optionalInt64), field("ts_ns", optionalInt64)}

	transactionSchema = optional(structOf("event.block",
		field("id", requiredString), field("total_order", requiredInt64), field("data_collection_order", requiredInt64)))
	updateDescriptionSchema = optional(structOf("io.debezium.connector.mongodb.changestream.updatedescription",
		field("removedFields", &schema.Schema{Type: schema.Array, Optional: true, Items: requiredString}), field("updatedFields", documentText)))
)

func field(name string, s *schema.Schema) schema.Field { return schema.Field{Name: name, Schema: s} }

func structOf(name string, fields ...schema.Field) *schema.Schema {
	return &schema.Schema{Type: schema.Struct, Name: name, Fields: fields}
}

func optional(s *schema.Schema) *schema.Schema {
	nullable := *s
	nullable.Optional = true
	return &nullable
}

func (c *eventSchemas) of(shape eventShape) eventSchema {
	if s, ok := c.known[shape]; ok {
		return s
	}
	if c.known == nil || len(c.known) >= mostEventShapes {
		c.known = map[eventShape]eventSchema{}
	}
	// The names may be cut from a message, which must not be kept.
	t := &shape.table
	t.DB, t.Schema, t.Name = strings.Clone(t.DB), strings.Clone(t.Schema), strings.Clone(t.Name)

	prefix := engine.Table{DB: c.server, Schema: cmp.Or(t.Schema, t.DB), Name: t.Name}.String()
	var s eventSchema
	var rows []schema.Field
	if shape.mongodb {
		s.documentKey = structOf(prefix+".Key", field("id", requiredString))
		rows = []schema.Field{field("before", documentText), field("after", documentText), field("updateDescription", updateDescriptionSchema)}
	} else {
		rows = []schema.Field{field("before", optional(shape.before)), field("after", optional(shape.after))}
	}
	s.event = structOf(prefix+".Envelope", slices.Concat(
		rows,
		[]schema.Field{field("source", sourceSchema(shape)), field("op", requiredString)},
		timestampFields,
		[]schema.Field{field("transaction", transactionSchema)},
	)...)
	c.known[shape] = s
	return s
}

// sourceSchema describes what Writer.addSource adds.
func sourceSchema(shape eventShape) *schema.Schema {
	s := structOf("streamctl.Source", field("version", requiredString), field("connector", requiredString), field("name", requiredString))
	s.Fields = append(append(s.Fields, timestampFields...), field("snapshot", optionalString), field("db", requiredString))
	if shape.table.Schema != "" {
		s.Fields = append(s.Fields, field("schema", requiredString))
	}
	tableMember := "table"
	if shape.mongodb {
		s.Name, tableMember = "io.debezium.connector.mongo.Source", "collection"
	}
	s.Fields = append(s.Fields, field(tableMember, requiredString))
	return s
}
