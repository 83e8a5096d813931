package avroformat

import (
	"fmt"
	"math"
	"regexp"
	"strconv"

	"streamctl/engine/value"
	"streamctl/internal/formats/bigdecimal"
	"streamctl/internal/jsonvalue"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,9})?$`)

// exactOf takes a number of any kind, or the text of one. A double counts as its shortest decimal form.
func exactOf(v value.Value) (_ bigdecimal.Number, isNumber bool) {
	var text string
	switch v.Kind() {
	case value.KindInt32, value.KindInt64:
		text = strconv.FormatInt(v.Int(), 10)
	case value.KindDouble:
		text = strconv.FormatFloat(v.Float(), 'e', -1, 64)
	case value.KindDecimal128:
		text, _ = jsonvalue.DecimalText(v)
	case value.KindNumber, value.KindString:
		text = v.Text()
	default:
	}
	n, err := bigdecimal.Parse(text)
	return n, err == nil && jsonNumber.MatchString(text)
}

// scaled returns v with the given scale, if that takes no rounding and at most precision digits.
func scaled(v value.Value, precision, scale int) (_ bigdecimal.Number, fits bool) {
	n, isNumber := exactOf(v)
	if !isNumber || n.Precision() > 0 && n.Precision()-n.Scale+scale > precision {
		return n, false
	}
	n, err := n.Rescale(scale)
	return n, err == nil
}

func integerOf(v value.Value) (n int64, fits bool) {
	if v.Kind() == value.KindInt32 || v.Kind() == value.KindInt64 {
		return v.Int(), true
	}
	const int64Digits = 19
	whole, fits := scaled(v, int64Digits, 0)
	n, err := strconv.ParseInt(whole.String(), 10, 64)
	return n, fits && err == nil
}

// doubleOf returns the double whose shortest decimal form is the number v.
func doubleOf(v value.Value) (f float64, fits bool) {
	if v.Kind() == value.KindDouble {
		return v.Float(), true
	}
	e, isNumber := exactOf(v)
	f, err := strconv.ParseFloat(e.String(), 64)
	again, _ := exactOf(value.Double(f))
	return f, isNumber && err == nil && again.Shortest() == e.Shortest()
}

// floatOf returns the float that is v, or whose shortest decimal form is.
func floatOf(v value.Value) (_ float32, fits bool) {
	f, fits := doubleOf(v)
	if float64(float32(f)) == f || math.IsNaN(f) {
		return float32(f), fits
	}
	// Rounding the digits, not the double, avoids rounding twice.
	narrow, err := strconv.ParseFloat(strconv.FormatFloat(f, 'e', -1, 64), 32)
	return float32(narrow), fits && err == nil && widenFloat(float32(narrow)) == f
}

// widenFloat returns the double nearest to the shortest decimal form of f, so that 0.1 stays 0.1.
func widenFloat(f float32) float64 {
	if wide, err := strconv.ParseFloat(strconv.FormatFloat(float64(f), 'e', -1, 32), 64); err == nil {
		return wide
	}
	return float64(f)
}

// decimal is a big-endian integer in two's complement, divided by 10^scale.
type decimal struct {
	// precision and size are zero if the schema sets none.
	precision, scale, size int
}

func newDecimal(precision, scale, size int) (meaning, error) {
	if max(scale, -scale, size) > bigdecimal.MaxDigits {
		return nil, bigdecimal.ErrTooManyDigits
	}
	return decimal{precision, scale, size}, nil
}

func (decimal) kind() value.Kind { return value.KindNumber }

func (d decimal) lift(stored value.Value) (value.Value, error) {
	_, bytes := stored.Binary()
	n, err := bigdecimal.FromBytes([]byte(bytes), d.scale)
	if err != nil {
		return value.Value{}, err
	}
	return value.Number(n.String()), nil
}

func (d decimal) lower(v value.Value) (value.Value, error) {
	limit := bigdecimal.MaxDigits
	if d.precision > 0 {
		limit = min(d.precision, limit)
	}
	n, fits := scaled(v, limit, d.scale)
	if !fits {
		return v, mismatch(v, fmt.Sprintf("decimal(%d,%d)", limit, d.scale))
	}
	return value.Binary(string(n.Bytes(d.size))), nil
}
