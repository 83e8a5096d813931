package convert

import (
	"context"
	"errors"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats"
)

// textDecoder reads a whole message as one string.
type textDecoder struct{}

func (textDecoder) Decode(_ context.Context, _ *engine.Record, message string) (formats.Datum, error) {
	if !utf8.ValidString(message) {
		return formats.Datum{}, errors.New("the message is not UTF-8, so it cannot be read as text")
	}
	return formats.Datum{Value: value.String(message)}, nil
}
