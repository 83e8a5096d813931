package avroformat

import "streamctl/engine/value"

// The conversions below serve other writers of Avro. Each takes a number of
// any kind, or the text of one, and reports whether the type holds it unchanged.

// Long returns v as a long.
func Long(v value.Value) (n int64, fits bool) { return integerOf(v) }

// Double returns v as a double.
func Double(v value.Value) (f float64, fits bool) { return doubleOf(v) }

// Float returns v as a float.
func Float(v value.Value) (f float32, fits bool) { return floatOf(v) }

// Decimal returns the bytes of v as a decimal, padded to size.
func Decimal(v value.Value, precision, scale, size int) (bytes string, fits bool) {
	stored, err := decimal{precision, scale, size}.lower(v)
	_, bytes = stored.Binary()
	return bytes, err == nil
}
