package convert

import (
	"errors"

	"streamctl/engine/value"
	"streamctl/internal/extjson"
	"streamctl/internal/jsonvalue"
)

// newReader returns the conversion from bytes for a format with one value per message, or nil.
func newReader(format string) conversion {
	var parse func(string) (value.Value, error)
	switch format {
	case "json":
		parse = new(jsonvalue.Parser).Parse
	case "extended_json":
		parse = new(extjson.Parser).Parse
	default:
		return nil
	}
	return func(v value.Value) (value.Value, error) {
		if v.Kind() != value.KindRaw {
			return v, errors.New("it is structured already, so there are no bytes to read as " + format)
		}
		return parse(v.Payload())
	}
}

// newWriter returns the conversion to bytes for a format, or nil.
func newWriter(format string) conversion {
	switch format {
	case "json":
		var buf []byte
		return func(v value.Value) (_ value.Value, err error) {
			buf, err = jsonvalue.Append(buf[:0], v)
			return value.Raw(string(buf)), err
		}
	case "extended_json":
		return func(v value.Value) (value.Value, error) {
			text, err := extjson.Format(v)
			return value.Raw(text), err
		}
	default:
		return nil
	}
}
