package connectjson

import (
	"context"
	_ "embed" // for the reference page
	"errors"
	"fmt"

	"streamctl/engine"
	"streamctl/formats"
)

// Doc is the format's section of convert's reference page.
//
//go:embed doc.md
var Doc string

type decoder struct{ reader Reader }

// NewDecoder returns a decoder that splits each message and types its payload.
func NewDecoder(envelope Envelope, nulls Nulls) formats.Decoder {
	return &decoder{Reader{Envelope: envelope, Nulls: nulls}}
}

func (d *decoder) Decode(_ context.Context, _ *engine.Record, message string) (formats.Datum, error) {
	v, s, err := d.reader.Split(message)
	switch {
	case err == nil:
		v, err = d.reader.Typed(v, s)
	case errors.Is(err, errSchema):
		err = fmt.Errorf("%w; if schema and payload are columns of a bare row, set read_envelope: never", err)
	}
	return formats.Datum{Value: v, Schema: s}, err
}

type encoder struct {
	writer   Writer
	envelope bool
	buf      []byte
}

// NewEncoder returns an encoder of envelopes, or else of bare payloads.
func NewEncoder(envelope bool, nulls Nulls, decimals Decimals) formats.Encoder {
	return &encoder{writer: Writer{Nulls: nulls, Decimals: decimals}, envelope: envelope}
}

func (e *encoder) Encode(_ context.Context, _ *engine.Record, d formats.Datum) (_ string, err error) {
	if e.envelope {
		e.buf, err = e.writer.AppendEnvelope(e.buf[:0], d.Value, d.Schema)
	} else {
		e.buf, err = e.writer.AppendBare(e.buf[:0], d.Value, d.Schema)
	}
	return string(e.buf), err
}
