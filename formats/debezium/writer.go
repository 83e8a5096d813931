package debezium

import (
	"errors"
	"fmt"
	"strconv"

	"streamctl/engine"
	"streamctl/engine/patch"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/formats"
	"streamctl/formats/connectjson"
)

// Writer turns changes into messages: appends with raw keys and values. A fence keeps its operation.
type Writer struct {
	config      *Config
	envelope    bool
	placeholder *placeholder
	connect     connectjson.Writer
	schemas     eventSchemas
	builder     value.Builder
	text        []byte
	steps       []patch.Step
}

var _ engine.Processor = (*Writer)(nil)

// NewWriter returns the processor of one subtask. With envelope, each key and value carries its schema.
func NewWriter(c *Config, nulls connectjson.Nulls, decimals connectjson.Decimals, envelope bool) (*Writer, error) {
	p, err := newPlaceholder(c.UnavailableValue)
	if err != nil {
		return nil, err
	}
	return &Writer{
		config: c, envelope: envelope, placeholder: p,
		connect: connectjson.Writer{Nulls: nulls, Decimals: decimals},
		schemas: eventSchemas{server: c.ServerName},
	}, nil
}

// Flush implements engine.Processor. Nothing is held back.
func (*Writer) Flush(*engine.Output) error { return nil }

// Process implements engine.Processor.
func (w *Writer) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		if err := w.write(&batch[i], out); err != nil {
			out.Reject(&batch[i], err)
		}
	}
	return nil
}

func (w *Writer) write(r *engine.Record, out *engine.Output) (err error) {
	message := engine.Record{Table: r.Table, Time: r.Time, Origin: r.Origin}
	shape := eventShape{table: r.Table, mongodb: w.isDocument(r)}
	if message.Headers, err = w.headers(r, shape); err != nil {
		return err
	}
	if r.Op.IsFence() {
		message.Op = r.Op
	} else if message.Key, err = w.key(r, shape); err != nil {
		return fmt.Errorf("key: %w", err)
	}
	switch {
	case r.Op == engine.OpDDL:
		message.Value, err = w.schemaChange(r, shape.mongodb)
	case r.Op != engine.OpAppend || !r.Value.Missing():
		message.Value, err = w.changeOfAnyAge(r, shape)
	}
	if err != nil {
		return err
	}
	out.Emit(&message)
	if r.Op == engine.OpDelete && w.config.Tombstones && !message.Key.Missing() {
		out.Emit(&message).Value = value.Value{}
	}
	return nil
}

func (w *Writer) isDocument(r *engine.Record) bool {
	switch w.config.Flavor {
	case flavorMongoDB:
		return true
	case flavorRelational:
		return false
	default:
		// A schema without a name did not come with the row: an operator made it, for the fields that it has typed.
		return (r.Schema == nil || r.Schema.Name == "") && r.KeySchema == nil && isDocumentKey(r.Key)
	}
}

func isDocumentKey(key value.Value) bool { return !key.Get("_id").Missing() && key.Len() == 1 }

// WritesAsDocumentKey reports whether a key from MongoDB is written in Extended JSON, which keeps its type.
func (c *Config) WritesAsDocumentKey(key value.Value) bool {
	return c.Flavor != flavorRelational && isDocumentKey(key)
}

func (w *Writer) key(r *engine.Record, shape eventShape) (value.Value, error) {
	key, err := w.keyOf(r.Key, r.KeySchema, shape)
	if err != nil || key.Value.Missing() || key.Value.Kind() == value.KindRaw {
		return key.Value, err
	}
	return w.encode(key.Value, key.Schema)
}

// keyOf returns a key in the shape that the connector gives it.
func (w *Writer) keyOf(key value.Value, s *schema.Schema, shape eventShape) (_ formats.Datum, err error) {
	switch {
	case key.Missing() || !shape.mongodb:
		return formats.Datum{Value: key, Schema: s}, nil
	case !isDocumentKey(key):
		return formats.Datum{}, errors.New("a MongoDB event needs _id as its only key field; put a key_by with fields: [_id] in front, or remove flavor")
	}
	if w.text, err = relaxed.append(w.text[:0], key.Get("_id")); err != nil {
		return formats.Datum{}, err
	}
	w.builder.Reset()
	w.builder.BeginObject("")
	w.builder.AddString("id", string(w.text))
	return formats.Datum{Value: w.builder.Finish(), Schema: w.schemas.of(shape).documentKey}, nil
}

func (w *Writer) encode(v value.Value, s *schema.Schema) (_ value.Value, err error) {
	if w.envelope {
		w.text, err = w.connect.AppendEnvelope(w.text[:0], v, s)
	} else {
		w.text, err = w.connect.AppendBare(w.text[:0], v, s)
	}
	return value.Raw(string(w.text)), err
}

// changeOfAnyAge leaves out a row before that does not fit the record's schema. That describes
// the row as it is now, and a row that the job has kept can be from before a field was retyped.
func (w *Writer) changeOfAnyAge(r *engine.Record, shape eventShape) (value.Value, error) {
	event, err := w.change(r, shape)
	if err == nil || r.Schema == nil || r.Before.Kind() != value.KindObject || r.Key.Missing() {
		return event, err
	}
	without := *r
	without.Before = value.Value{}
	return w.change(&without, shape)
}

func (w *Writer) change(r *engine.Record, shape eventShape) (_ value.Value, err error) {
	op := r.Op
	switch op {
	case engine.OpAppend:
		op = engine.OpInsert
	case engine.OpPatch:
		op = engine.OpUpdate
	case engine.OpDelete:
		if r.Key.Missing() && r.Before.Missing() {
			return value.Value{}, errors.New("it is a delete with neither a key nor a value before, so it names no row")
		}
	default:
	}
	b := &w.builder
	b.Reset()
	b.BeginObject("")
	if shape.mongodb {
		err = w.addDocuments(r)
	} else {
		err = w.addRows(r, &shape)
	}
	if err != nil {
		return value.Value{}, err
	}
	w.addSource(r, shape.mongodb)
	b.AddString("op", opCodes[op])
	timestampsOf(r.Time).addTo(b)
	b.Add("transaction", value.Null())
	if !w.envelope && shape.after == nil {
		return w.encode(b.Finish(), nil)
	}
	return w.encode(b.Finish(), w.schemas.of(shape).event)
}

func (w *Writer) addSource(r *engine.Record, mongodb bool) {
	b := &w.builder
	b.BeginObject("source")
	b.AddString("version", "streamctl")
	connector, tableMember := "streamctl", "table"
	if mongodb {
		connector, tableMember = "mongodb", "collection"
	}
	b.AddString("connector", connector)
	b.AddString("name", w.config.ServerName)
	timestampsOf(r.Time).addTo(b)
	b.AddString("snapshot", strconv.FormatBool(r.Op == engine.OpRead))
	b.AddString("db", r.Table.DB)
	if r.Table.Schema != "" {
		b.AddString("schema", r.Table.Schema)
	}
	b.AddString(tableMember, r.Table.Name)
	b.End()
}

// schemaChange writes no schema, because it cannot know what an item of tableChanges holds.
func (w *Writer) schemaChange(r *engine.Record, mongodb bool) (_ value.Value, err error) {
	b := &w.builder
	b.Reset()
	b.BeginObject("")
	if w.envelope {
		b.Add("schema", value.Null())
		b.BeginObject("payload")
	}
	w.addSource(r, mongodb)
	b.AddInt64("ts_ms", timestampsOf(r.Time).millis)
	if err := addSchemaChange(b, r); err != nil {
		return value.Value{}, err
	}
	w.text, err = w.connect.AppendPayload(w.text[:0], b.Finish(), nil)
	return value.Raw(string(w.text)), err
}
