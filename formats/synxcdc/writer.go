package synxcdc

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/engine/value/plaintext"
)

// Writer turns changes into messages. The zero Writer is ready.
type Writer struct {
	builder value.Builder
	text    []byte
}

// Flush implements engine.Processor. Nothing is held back.
func (*Writer) Flush(*engine.Output) error { return nil }

// Process implements engine.Processor.
func (w *Writer) Process(batch []engine.Record, out *engine.Output) error {
	return each(batch, out, w.write)
}

func (w *Writer) write(r *engine.Record, out *engine.Output) error {
	if r.Op == engine.OpAppend && r.Value.Missing() {
		out.Emit(r)
		return nil
	}
	op, record, key, err := w.contentOf(r)
	if err != nil {
		return err
	}
	w.builder.Reset()
	w.builder.BeginObject("")
	w.builder.AddString(schemaMember, schemaOf(r.Table))
	if r.Table.Name != "" {
		w.builder.AddString(tableMember, r.Table.Name)
	}
	if t := r.Time.UTC(); !t.IsZero() && t.Year() >= 0 && t.Year() <= 9999 {
		w.builder.AddString(timeMember, t.Format(timeLayout))
	}
	w.builder.AddString(opMember, op)
	w.builder.AddString(sequenceMember, sequenceOf(r))
	if err := cmp.Or(w.addColumns(recordMember, record), w.addColumns(keyMember, key)); err != nil {
		return err
	}
	if w.text, err = jsonvalue.Append(w.text[:0], w.builder.Finish()); err != nil {
		return err
	}
	// Only a fence keeps its operation, so that no sink takes a delete for a tombstone.
	message := out.Emit(&engine.Record{Table: r.Table, Key: r.Key, KeySchema: r.KeySchema, Value: value.Raw(string(w.text)), Time: r.Time, Headers: r.Headers, Origin: r.Origin})
	if r.Op.IsFence() {
		message.Op = r.Op
	}
	return nil
}

func (w *Writer) contentOf(r *engine.Record) (op string, record, key value.Value, err error) {
	switch {
	case r.Op == engine.OpDDL:
		if record = r.Value.Get(statementField); record.Kind() != value.KindString {
			err = errors.New("the ddl record holds no SQL statement, so it has no form in synx_cdc")
		}
		return "DDL", record, key, err
	case r.Table.Name == "":
		return op, record, key, errors.New("the record has no table, which a synx_cdc message must name")
	case r.Op == engine.OpTruncate:
		return "DDL", value.String("TRUNCATE TABLE " + quotedName(r.Table)), key, nil
	case r.Op == engine.OpPatch:
		return op, record, key, errors.New("a patch holds steps, not a row, so it has no form in synx_cdc; put a cdc_merge with materialize: true in front")
	case r.Op == engine.OpDelete:
		if key = w.oldKey(r); key.Missing() {
			err = errors.New("the delete has neither a key with named fields nor a value before, so it names no row")
		}
		if isObject(r.Before) {
			return "DELETE", r.Before, key, err
		}
		return "DELETE", key, key, err
	case !isObject(r.Value):
		return op, record, key, errors.New("the value is no object, and a synx_cdc message holds a row")
	case r.Op == engine.OpUpdate:
		return "UPDATE", r.Value, w.oldKey(r), nil
	default:
		return "INSERT", r.Value, key, nil
	}
}

// oldKey returns the columns that name the row before the change, or the missing value.
func (w *Writer) oldKey(r *engine.Record) value.Value {
	switch {
	case isObject(r.Key) && r.Key.HasFields():
		w.builder.Reset()
		w.builder.BeginObject("")
		for name, column := range r.Key.Fields() {
			w.builder.Add(name, cmp.Or(r.Before.Get(name), column))
		}
		return w.builder.Finish()
	case isObject(r.Before) && r.Before.HasFields():
		return r.Before
	default:
		return value.Value{}
	}
}

// addColumns adds a row with each value as a string or null. What is no row is added as it is.
func (w *Writer) addColumns(member string, row value.Value) error {
	if !isObject(row) {
		w.builder.Add(member, row)
		return nil
	}
	w.builder.BeginObject(member)
	defer w.builder.End()
	for name, column := range row.Fields() {
		if column.Kind() == value.KindNull {
			w.builder.Add(name, column)
			continue
		}
		text, err := plaintext.Of(column)
		if err != nil {
			return fmt.Errorf("field %q: %w", name, err)
		}
		w.builder.AddString(name, text)
	}
	return nil
}

// schemaOf lets the database stand in where there are no schemas, as in MySQL and MongoDB.
func schemaOf(t engine.Table) string { return cmp.Or(t.Schema, t.DB) }

func quotedName(t engine.Table) string {
	quote := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
	if schemaOf(t) == "" {
		return quote(t.Name)
	}
	return quote(schemaOf(t)) + "." + quote(t.Name)
}

func sequenceOf(r *engine.Record) string {
	for _, h := range r.Headers {
		if h.Name == sequenceMember && h.Value.Kind() == value.KindRaw {
			return h.Value.Payload()
		}
	}
	return strconv.FormatUint(cmp.Or(r.Version, r.Origin.Position), 10)
}
