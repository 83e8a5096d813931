package cases

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/extjson"
	"streamctl/engine/value/jsonvalue"
)

// printed is a record as the print sink writes it.
type printed struct {
	Op          string          `json:"op,omitempty"`
	DB          string          `json:"db,omitempty"`
	Schema      string          `json:"schema,omitempty"`
	Table       string          `json:"table,omitempty"`
	Key         json.RawMessage `json:"key,omitempty"`
	KeyBase64   []byte          `json:"key_base64,omitempty"`
	Value       json.RawMessage `json:"value,omitempty"`
	ValueBase64 []byte          `json:"value_base64,omitempty"`
}

// given is a record of the input, which may also have the parts that are not printed.
type given struct {
	printed
	Before  json.RawMessage   `json:"before"`
	Topic   string            `json:"topic"`
	Time    time.Time         `json:"time"`
	Version uint64            `json:"version"`
	Headers map[string]string `json:"headers"`
}

const recordForm = `write one JSON object a line, as in {"op":"insert","table":"t","key":1,"value":{"n":1}}`

// decode reads one line, refusing what encoding/json would change or skip in silence.
func decode[T printed | given](text string, into *T) error {
	if _, err := new(jsonvalue.Parser).Parse(text); err != nil {
		return fmt.Errorf("%w; %s", err, recordForm)
	}
	if !strings.HasPrefix(text, "{") {
		return errors.New(recordForm)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s must not be a JSON %s", strings.TrimPrefix(mismatch.Field, "printed."), mismatch.Value)
	}
	if err != nil {
		return fmt.Errorf("%s; %s", strings.TrimPrefix(err.Error(), "json: "), recordForm)
	}
	return nil
}

// operation takes a record without one for a plain event.
func (p *printed) operation() (op engine.Op, err error) {
	if p.Op != "" {
		err = op.UnmarshalText([]byte(p.Op))
	}
	return op, err
}

// parseRecord returns what a source of the given shape emits for a line.
func parseRecord(text string, shape engine.Shape) (engine.Record, error) {
	var g given
	if err := decode(text, &g); err != nil {
		return engine.Record{}, err
	}
	r := engine.Record{Table: engine.Table{DB: g.DB, Schema: g.Schema, Name: g.Table}, Time: g.Time, Version: g.Version, Origin: engine.Origin{Topic: g.Topic}}
	for _, name := range slices.Sorted(maps.Keys(g.Headers)) {
		r.Headers = append(r.Headers, engine.Header{Name: name, Value: value.Raw(g.Headers[name])})
	}
	var opErr, keyErr, valueErr, beforeErr error
	r.Op, opErr = g.operation()
	r.Key, keyErr = parseValue("key", g.Key, g.KeyBase64, shape)
	r.Value, valueErr = parseValue("value", g.Value, g.ValueBase64, shape)
	r.Before, beforeErr = parseValue("before", g.Before, nil, shape)
	return r, cmp.Or(opErr, keyErr, valueErr, beforeErr)
}

func parseValue(name string, text json.RawMessage, bytes []byte, shape engine.Shape) (v value.Value, err error) {
	switch {
	case bytes != nil && (text != nil || shape != engine.Bytes):
		err = fmt.Errorf("%s_base64 stands in its place, and only for a source of bytes", name)
	case bytes != nil:
		v = value.Raw(string(bytes))
	case text == nil:
	case shape != engine.Bytes:
		v, err = new(extjson.Parser).Parse(string(text))
	case text[0] == '"':
		var unquoted string
		err = json.Unmarshal(text, &unquoted)
		v = value.Raw(unquoted)
	default:
		v = value.Raw(string(text))
	}
	if err != nil {
		return v, fmt.Errorf("%s: %w", name, err)
	}
	return v, nil
}
