package debezium

import (
	"fmt"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats"
)

// readKey replaces the Kafka key of a change, sets its Move, and returns the key's label. A key that is structured already stays.
func (r *Reader) readKey(change *engine.Record, mongodb bool) (label string, err error) {
	key, err := r.splitKey(change.Key)
	label = labelOf(key)
	if err == nil && change.Key.Kind() == value.KindRaw {
		key, err = r.typeKey(key, mongodb)
	}
	if err != nil {
		return "", fmt.Errorf("key: %w", err)
	}
	change.Key, change.KeySchema = key.Value, key.Schema
	return label, r.readMove(change, mongodb)
}

// splitKey parses a key as plain JSON. It gives the missing value for a message that has no key, or null for one.
func (r *Reader) splitKey(raw value.Value) (formats.Datum, error) {
	if raw.Kind() != value.KindRaw {
		return formats.Datum{Value: raw}, nil
	}
	key, s, err := r.keys.Split(raw.Payload())
	if s == nil && (err != nil || (key.Present() && key.Kind() != value.KindObject)) {
		// A key is a struct, so this one may only look wrapped, because a column is called payload.
		if bare, bareErr := r.bareKeys.Parse(raw.Payload()); bareErr == nil && bare.Get("schema").Kind() != value.KindObject {
			key, err = bare, nil
		}
	}
	if err != nil || !key.Present() {
		return formats.Datum{}, err
	}
	return formats.Datum{Value: key, Schema: s}, nil
}

// typeKey turns what splitKey gave into a record's key.
func (r *Reader) typeKey(key formats.Datum, mongodb bool) (_ formats.Datum, err error) {
	switch {
	case key.Value.Missing():
		return formats.Datum{}, nil
	case mongodb:
		key.Value, err = r.readDocumentKey(key.Value)
		key.Schema = nil
	default:
		key.Value, err = r.keys.Typed(key.Value, key.Schema)
	}
	return key, err
}

// labelOf returns what a key from splitKey tells of its table: the field that Debezium's
// ByLogicalTableRouter adds, or else the name of its schema. It may be empty.
func labelOf(key formats.Datum) string {
	if table := key.Value.Get("__dbz__physicalTableIdentifier").Text(); table != "" || key.Schema == nil {
		return table
	}
	return key.Schema.Name
}
