package debezium

import (
	"errors"
	"fmt"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/formats/connectjson"
	"streamctl/internal/jsonvalue"
)

// Reader turns messages into changes.
type Reader struct {
	memory
	monitor     engine.Monitor
	placeholder *placeholder
	// Keys have a reader of their own because each remembers the last schema that it saw.
	keys, values connectjson.Reader
	bareKeys     jsonvalue.Parser
	documents    documentParser
	builder      value.Builder
}

var _ engine.SplitProcessor = (*Reader)(nil)

// NewReader returns the processor of one subtask. Unless the user chose another
// policy, nulls should be NullsKeepOptional: a null is the column's real value.
func NewReader(c *Config, nulls connectjson.Nulls, monitor engine.Monitor) (*Reader, error) {
	p, err := newPlaceholder(c.UnavailableValue)
	if err != nil {
		return nil, err
	}
	r := &Reader{memory: newMemory(), monitor: monitor, placeholder: p}
	r.keys.Nulls, r.values.Nulls = nulls, nulls
	return r, nil
}

// Flush implements engine.Processor. Nothing is held back.
func (*Reader) Flush(*engine.Output) error { return nil }

// Process implements engine.Processor.
func (r *Reader) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		if err := r.read(&batch[i], out); err != nil {
			out.Reject(&batch[i], err)
		}
	}
	return nil
}

// read emits nothing if it fails.
func (r *Reader) read(message *engine.Record, out *engine.Output) error {
	if message.Op.IsFence() && message.Value.Missing() {
		out.Emit(message)
		return nil
	}
	split := r.split(&message.Origin)
	followsDelete := split.advance(message.Key)
	switch {
	case message.Value.Missing() && followsDelete:
		r.monitor.Count("tombstones_skipped", 1)
		return nil
	case message.Value.Missing():
		return r.readTombstone(message, split, out)
	case message.Value.Kind() != value.KindRaw:
		return errors.New("it is structured already, so there are no bytes to read as debezium")
	}
	payload, s, err := r.values.Split(message.Value.Payload())
	if err != nil {
		return err
	}
	e := eventOf(payload, s)
	if e.op.Missing() || e.source.Kind() != value.KindObject {
		return r.readOther(message, payload, &e, out)
	}
	if e.op.Text() == "m" {
		r.monitor.Count("logical_messages_skipped", 1)
		return nil
	}
	if e.target == split.Target {
		e.target = split.Target // Names that share their memory compare at once, in every later stage.
	}
	change := *message
	if err := r.readChange(&change, &e); err != nil {
		return err
	}
	split.noteChange(e.target, change.Op, message.Key)
	out.Emit(&change)
	return nil
}

// readOther reads the messages that change no row.
func (r *Reader) readOther(message *engine.Record, payload value.Value, e *event, out *engine.Output) error {
	switch status := payload.Get("status").Text(); {
	case e.source.Kind() == value.KindObject && (!payload.Get("ddl").Missing() || !payload.Get("tableChanges").Missing()):
		definitions, err := readSchemaChange(payload, e.target.table())
		for i, definition := range definitions {
			ddl := out.Emit(&engine.Record{Op: engine.OpDDL, Table: definition.table, Value: definition.change, Headers: message.Headers, Origin: message.Origin})
			ddl.Time = e.time(message.Time)
			ddl.Origin.Index += uint32(i)
		}
		return err
	case (status == "BEGIN" || status == "END") && isText(payload.Get("id")) && !payload.Get("event_count").Missing():
		r.monitor.Count("transaction_markers_skipped", 1)
		return nil
	case payload.Get("ts_ms").Kind() == value.KindInt64 && countFields(payload) == 1:
		r.monitor.Count("heartbeats_skipped", 1)
		return nil
	default:
		return errors.New("it is no Debezium event, which has op and source; read rows that were flattened by ExtractNewRecordState with from: connect_json")
	}
}

func (r *Reader) readTombstone(message *engine.Record, split *splitMemory, out *engine.Output) error {
	t, err := split.tombstoneTarget()
	if err != nil {
		return err
	}
	removal := engine.Record{Op: engine.OpDelete, Table: t.table(), Time: message.Time, Headers: message.Headers, Origin: message.Origin}
	if removal.Key, removal.KeySchema, err = r.readKey(message.Key, t.MongoDB); err != nil {
		return fmt.Errorf("key: %w", err)
	}
	if removal.Key.Missing() {
		return errors.New("it has neither a key nor a value, so it names no row")
	}
	out.Emit(&removal)
	return nil
}

// readKey returns the missing value for a message that has no key, or null for one.
func (r *Reader) readKey(raw value.Value, mongodb bool) (value.Value, *schema.Schema, error) {
	if raw.Kind() != value.KindRaw {
		return raw, nil, nil
	}
	key, s, err := r.keys.Split(raw.Payload())
	if s == nil && (err != nil || (present(key) && key.Kind() != value.KindObject)) {
		// A key is a struct, so this one may only look wrapped, because a column is called payload.
		if bare, bareErr := r.bareKeys.Parse(raw.Payload()); bareErr == nil && bare.Get("schema").Kind() != value.KindObject {
			key, err = bare, nil
		}
	}
	switch {
	case err != nil || !present(key):
		return value.Value{}, nil, err
	case mongodb:
		key, err = r.readDocumentKey(key)
		return key, nil, err
	default:
		key, err = r.keys.Typed(key, s)
		return key, s, err
	}
}

func present(v value.Value) bool { return !v.Missing() && v.Kind() != value.KindNull }
