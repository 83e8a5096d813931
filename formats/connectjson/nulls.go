// Package connectjson reads and writes the JSON of Kafka Connect's JsonConverter.
//
// A Reader splits a message into schema and payload, and gives the payload the
// types of its schema. A Writer does the reverse. Where JsonConverter would
// change a value that does not suit its schema, both fail instead.
//
// This package is not a stable API.
package connectjson

import (
	"errors"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// Nulls says what becomes of a null, or an absent member, whose schema has a
// default. The empty policy is NullsKeepOptional.
type Nulls string

// The policies, as pipeline files spell them.
const (
	// NullsDefault puts the default in place of the null.
	NullsDefault Nulls = "default"
	// NullsKeep never uses a default, so a null where a value is required is an error.
	NullsKeep Nulls = "keep"
	// NullsKeepOptional uses the default only where a value is required.
	NullsKeepOptional Nulls = "keep_optional"
)

var (
	errRequired        = errors.New("the schema requires a value, but it is null or absent")
	errDefaultDeclined = errors.New("the schema requires a value, but it is null or absent; the null policy keep_optional would use the default")
)

// resolve returns what stands for a null under s: null itself, or the default.
func (n Nulls) resolve(s *schema.Schema) (value.Value, error) {
	hasDefault := !s.Default.IsNull()
	switch {
	case hasDefault && n != NullsKeep && (n == NullsDefault || !s.Optional):
		return s.Default, nil
	case s.Optional:
		return value.Null(), nil
	case hasDefault:
		return value.Value{}, errDefaultDeclined
	default:
		return value.Value{}, errRequired
	}
}
