package rows

import (
	"errors"

	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/engine/value/plaintext"
)

// ErrOtherKey turns down the tentative tombstone of an event. That event replaces those with its
// own key, and the row under a key that is made of its fields may have come from any other.
var ErrOtherKey = errors.New("the event's own key does not give the target's")

// KeyMember returns what a key says of a field. Bytes that hold a JSON object count
// as that object, other bytes as text, and a key that is no object stands for any field.
func KeyMember(key value.Value, name string) value.Value {
	if key.Kind() == value.KindRaw {
		parsed, err := new(jsonvalue.Parser).Parse(key.Payload())
		if err != nil || parsed.Kind() != value.KindObject && parsed.Kind() != value.KindString {
			return value.String(key.Payload())
		}
		key = parsed
	}
	if key.Kind() == value.KindObject {
		return key.Get(name)
	}
	return key
}

// KeyGives reports whether a key says the same as those of the fields that a row has.
func KeyGives(key, row value.Value, fields []string) bool {
	for _, name := range fields {
		field := row.Path(name)
		if field.Missing() || field == key.Get(name) {
			continue
		}
		fieldText, err := plaintext.Of(field)
		if err != nil {
			return false
		}
		if key.Kind() == value.KindRaw && key.Payload() == fieldText {
			continue
		}
		member := KeyMember(key, name)
		if keyText, err := plaintext.Of(member); member.Missing() || err != nil || keyText != fieldText {
			return false
		}
	}
	return true
}
