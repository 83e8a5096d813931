package avroformat

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"streamctl/engine/value"
	"streamctl/internal/jsonvalue"
)

// maxDigits bounds the work that one decimal can cause. It is above what PostgreSQL's numeric holds.
const maxDigits = 150_000

var (
	errTooManyDigits = fmt.Errorf("a decimal has more than the limit of %d digits", maxDigits)
	jsonNumber       = regexp.MustCompile(`^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d{1,9}))?$`)
)

// exact is a number in its one shortest form: digits, with no zero at either end, times a power of ten.
type exact struct {
	sign, digits string
	exponent     int
	// scale is the number of decimal places that it was written with.
	scale int
}

// exactOf takes a number of any kind, or the text of one. A double counts as its shortest decimal form.
func exactOf(v value.Value) (_ exact, isNumber bool) {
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
	parts := jsonNumber.FindStringSubmatch(text)
	if parts == nil {
		return exact{}, false
	}
	exponent, err := strconv.Atoi(parts[4])
	if parts[4] != "" && err != nil {
		return exact{}, false
	}
	scale := len(parts[3]) - exponent
	all := strings.TrimLeft(parts[2]+parts[3], "0")
	if all == "" {
		return exact{scale: scale}, true
	}
	digits := strings.TrimRight(all, "0")
	return exact{parts[1], digits, len(all) - len(digits) - scale, scale}, true
}

// unscaled returns the digits of the number times 10^scale, if that is whole and has at most limit digits.
func (e exact) unscaled(scale, limit int) (text string, fits bool) {
	zeros := e.exponent + scale
	switch {
	case e.digits == "":
		return "0", true
	case zeros < 0, len(e.digits)+zeros > limit:
		return "", false
	default:
		return e.sign + e.digits + strings.Repeat("0", zeros), true
	}
}

func integerOf(v value.Value) (n int64, fits bool) {
	if v.Kind() == value.KindInt32 || v.Kind() == value.KindInt64 {
		return v.Int(), true
	}
	const int64Digits = 19
	e, isNumber := exactOf(v)
	text, isWhole := e.unscaled(0, int64Digits)
	n, err := strconv.ParseInt(text, 10, 64)
	return n, isNumber && isWhole && err == nil
}

// doubleOf returns the double whose shortest decimal form is the number v.
func doubleOf(v value.Value) (f float64, fits bool) {
	if v.Kind() == value.KindDouble {
		return v.Float(), true
	}
	e, isNumber := exactOf(v)
	f, err := strconv.ParseFloat(e.sign+"0"+e.digits+"e"+strconv.Itoa(e.exponent), 64)
	again, _ := exactOf(value.Double(f))
	return f, isNumber && err == nil && again.digits == e.digits && again.exponent == e.exponent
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
	if scale > maxDigits || scale < -maxDigits || size > maxDigits {
		return nil, errTooManyDigits
	}
	return decimal{precision, scale, size}, nil
}

func (decimal) kind() value.Kind { return value.KindNumber }

func (d decimal) lift(stored value.Value) (value.Value, error) {
	_, bytes := stored.Binary()
	if len(bytes) > maxDigits/2 {
		return value.Value{}, errTooManyDigits
	}
	n, sign := new(big.Int).SetBytes([]byte(bytes)), ""
	if bytes != "" && bytes[0] >= 0x80 {
		n, sign = n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))), n), "-"
	}
	digits := n.String()
	switch {
	case d.scale < 0:
		digits += "e" + strconv.Itoa(-d.scale)
	case d.scale > 0:
		digits = strings.Repeat("0", max(d.scale+1-len(digits), 0)) + digits
		digits = digits[:len(digits)-d.scale] + "." + digits[len(digits)-d.scale:]
	}
	return value.Number(sign + digits), nil
}

func (d decimal) lower(v value.Value) (value.Value, error) {
	limit := maxDigits
	if d.precision > 0 {
		limit = min(d.precision, limit)
	}
	e, isNumber := exactOf(v)
	text, _ := e.unscaled(d.scale, limit)
	n, fits := new(big.Int).SetString(text, 10)
	if !isNumber || !fits {
		return v, mismatch(v, fmt.Sprintf("decimal(%d,%d)", limit, d.scale))
	}
	// A negative number is the complement of a positive one, bit by bit.
	negative := n.Sign() < 0
	if negative {
		n.Not(n)
	}
	bytes := n.FillBytes(make([]byte, max(n.BitLen()/8+1, d.size)))
	if negative {
		for i, b := range bytes {
			bytes[i] = ^b
		}
	}
	return value.Binary(string(bytes)), nil
}
