package avro

import (
	"fmt"
	"regexp"

	"streamctl/engine/value"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,9})?$`)

// numeric takes the text of a number for the number, since CSV and XML have nothing else.
func numeric(v value.Value) value.Value {
	if v.Kind() == value.KindString && jsonNumber.MatchString(v.Text()) {
		return value.Number(v.Text())
	}
	return v
}

// decimal is a big-endian integer in two's complement, divided by 10^scale.
type decimal struct {
	// precision and size are zero if the schema sets none.
	precision, scale, size int
}

func newDecimal(precision, scale, size int) (meaning, error) {
	if max(scale, -scale, size) > value.MaxDigits {
		return nil, value.ErrTooManyDigits
	}
	return decimal{precision, scale, size}, nil
}

func (decimal) kind() value.Kind { return value.KindNumber }

func (d decimal) lift(stored value.Value) (value.Value, error) {
	_, bytes := stored.Binary()
	n, err := value.DecimalFromBytes([]byte(bytes), d.scale)
	return n.Value(), err
}

func (d decimal) lower(v value.Value) (value.Value, error) {
	limit := value.MaxDigits
	if d.precision > 0 {
		limit = min(d.precision, limit)
	}
	n, err := numeric(v).Decimal()
	n, fits := n.Fit(limit, d.scale)
	if err != nil || !fits {
		return v, mismatch(v, fmt.Sprintf("decimal(%d,%d)", limit, d.scale))
	}
	return value.Binary(string(n.Bytes(d.size))), nil
}
