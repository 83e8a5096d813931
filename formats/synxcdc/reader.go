package synxcdc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/formats/connectjson"
)

// Reader turns messages into changes.
type Reader struct {
	monitor engine.Monitor
	parser  jsonvalue.Parser
	builder value.Builder
}

// NewReader returns the processor of one subtask.
func NewReader(monitor engine.Monitor) *Reader { return &Reader{monitor: monitor} }

// Flush implements engine.Processor. Nothing is held back.
func (*Reader) Flush(*engine.Output) error { return nil }

// Process implements engine.Processor.
func (r *Reader) Process(batch []engine.Record, out *engine.Output) error {
	return each(batch, out, r.read)
}

func (r *Reader) read(raw *engine.Record, out *engine.Output) error {
	switch {
	case raw.Value.Missing() && raw.Op.IsFence():
		out.Emit(raw)
		return nil
	case raw.Value.Missing():
		r.monitor.Count("tombstones_skipped", 1)
		return nil
	case raw.Value.Kind() != value.KindRaw:
		return errors.New("it is structured already, so there are no bytes to read as synx_cdc")
	}
	m, err := r.parse(raw.Value.Payload())
	if err != nil {
		return err
	}
	change := engine.Record{
		Table: engine.Table{Schema: m.schema.Text(), Name: m.table.Text()},
		// An insert names no key. Keying the other changes by theirs would send one row's changes different ways.
		Key: raw.Key, KeySchema: raw.KeySchema, Marks: engine.LooseKey,
		Time: raw.Time, Headers: m.withSequence(raw.Headers), Origin: raw.Origin,
	}
	if m.time.Present() && m.time != value.String("") {
		if change.Time, err = parseTime(m.time.Text()); err != nil {
			return err
		}
	}
	if err := r.readChange(&change, &m); err != nil {
		return err
	}
	out.Emit(&change)
	return nil
}

type message struct{ schema, table, time, op, sequence, record, key value.Value }

func (r *Reader) parse(text string) (m message, err error) {
	if err := connectjson.CheckUnframed(text); err != nil {
		return m, err
	}
	parsed, err := r.parser.Parse(text)
	if err != nil {
		return m, err
	}
	for name, content := range parsed.Fields() {
		member := m.member(name)
		if member == nil {
			continue
		}
		if !member.Missing() {
			return m, fmt.Errorf("the message has %s twice", name)
		}
		*member = content
	}
	if m.schema.Present() && m.schema.Kind() != value.KindString {
		return m, errors.New(schemaMember + " is not a string")
	}
	return m, nil
}

func (m *message) member(name string) *value.Value {
	switch name {
	case schemaMember:
		return &m.schema
	case tableMember:
		return &m.table
	case timeMember:
		return &m.time
	case opMember:
		return &m.op
	case sequenceMember:
		return &m.sequence
	case recordMember:
		return &m.record
	case keyMember:
		return &m.key
	default:
		return nil
	}
}

// withSequence replaces the header of an earlier reading, which a topic may have kept.
func (m *message) withSequence(headers []engine.Header) []engine.Header {
	text := m.sequence.Text()
	if m.sequence.Kind() == value.KindInt64 {
		text = strconv.FormatInt(m.sequence.Int(), 10)
	}
	if text == "" {
		return headers
	}
	others := slices.DeleteFunc(slices.Clone(headers), func(h engine.Header) bool { return h.Name == sequenceMember })
	return append(others, engine.Header{Name: sequenceMember, Value: value.Raw(text)})
}

func parseTime(text string) (time.Time, error) {
	for _, layout := range [...]string{timeLayout, time.RFC3339Nano} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf(`%s is %.40q, not a string such as "2026-05-04 09:30:12.481"`, timeMember, text)
}

var rowOps = map[string]engine.Op{"INSERT": engine.OpInsert, "UPDATE": engine.OpUpdate, "DELETE": engine.OpDelete}

func (r *Reader) readChange(change *engine.Record, m *message) error {
	name := strings.ToUpper(m.op.Text())
	op, changesRow := rowOps[name]
	switch {
	case m.op.Missing():
		return errors.New("it is no synx_cdc message, which has " + opMember + "; read plain rows with from: json")
	case name == "DDL":
		return r.readStatement(change, m.record)
	case !changesRow:
		return fmt.Errorf("%s is %.40q, not INSERT, UPDATE, DELETE or DDL", opMember, m.op.Text())
	case m.table.Kind() != value.KindString || change.Table.Name == "":
		return fmt.Errorf("the %s names no table in %s", name, tableMember)
	case m.key.Present() && !isObject(m.key):
		return fmt.Errorf("the %s of the %s is not an object", keyMember, name)
	case !isObject(m.record) && (op != engine.OpDelete || m.record.Present()):
		return fmt.Errorf("the %s of the %s is missing, or not an object", recordMember, name)
	}
	if op == engine.OpUpdate {
		change.Marks |= engine.Partial
	}
	change.Op = op
	switch {
	case op == engine.OpDelete:
		if change.Before = overlay(&r.builder, m.record, m.key); !change.Before.HasFields() {
			return errors.New("the DELETE has no column in key or record, so it names no row")
		}
	case op == engine.OpUpdate && m.key.HasFields():
		// An update need not repeat a key that stays.
		change.Value, change.Before = m.record, m.key
		for name := range m.key.Fields() {
			if m.record.Get(name).Missing() {
				change.Value = overlay(&r.builder, m.key, m.record)
				break
			}
		}
	default:
		change.Value = m.record
	}
	return nil
}

func (r *Reader) readStatement(change *engine.Record, statement value.Value) error {
	if statement.Kind() != value.KindString {
		return errors.New("the record of a DDL message must be the statement, as a string")
	}
	r.builder.BeginObject("")
	r.builder.Add(statementField, statement)
	change.Op, change.Value = engine.OpDDL, r.builder.Finish()
	change.Key, change.KeySchema, change.Marks = value.Value{}, nil, 0
	return nil
}
