package connectjson

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/jsonvalue"
)

// maxDigits is above what PostgreSQL's numeric holds. It bounds the work that an exponent can ask for.
const maxDigits = 150_000

var errTooManyDigits = fmt.Errorf("the decimal has more than the limit of %d digits", maxDigits)

// decimal is the number digits × 10^-scale. digits has no leading zero, so it is empty for zero.
type decimal struct {
	negative bool
	digits   string
	scale    int
}

func isDecimal(s *schema.Schema) bool { return s.Name == schema.Decimal && s.Type == schema.Bytes }

func isVariableScale(s *schema.Schema) bool {
	return s.Name == VariableScaleDecimal && len(s.Fields) == 2 && s.Field("scale") != nil && s.Field("value") != nil
}

func scaleOf(s *schema.Schema) (int, error) {
	scale, err := strconv.ParseInt(s.Parameter("scale"), 10, 32)
	if err != nil {
		return 0, errors.New(`a Decimal needs the parameter "scale", an integer in a string`)
	}
	return int(scale), nil
}

// decimalOf reads an exact number of any kind.
func decimalOf(v value.Value, s *schema.Schema) (decimal, error) {
	switch v.Kind() {
	case value.KindNumber:
		return parseDecimal(v.Text())
	case value.KindInt32, value.KindInt64:
		return parseDecimal(strconv.FormatInt(v.Int(), 10))
	case value.KindDecimal128:
		if text, finite := jsonvalue.DecimalText(v); finite {
			return parseDecimal(text)
		}
		return decimal{}, errors.New("a Decimal cannot hold NaN or an infinity")
	default:
		return decimal{}, mismatch(v, s)
	}
}

// parseDecimal reads a JSON number.
func parseDecimal(text string) (d decimal, err error) {
	var exponent int64
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		if exponent, err = strconv.ParseInt(text[at+1:], 10, 64); err != nil {
			return d, errTooManyDigits
		}
		text = text[:at]
	}
	text, d.negative = strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	scale := int64(len(fraction)) - exponent
	d.digits, d.scale = strings.TrimLeft(whole+fraction, "0"), int(scale)
	if len(d.digits) > maxDigits || scale != int64(int32(scale)) {
		return d, errTooManyDigits
	}
	return d, nil
}

// rescale fails rather than round.
func (d decimal) rescale(scale int) (decimal, error) {
	switch zeros := scale - d.scale; {
	case d.digits == "":
	case len(d.digits)+zeros > maxDigits:
		return d, errTooManyDigits
	case zeros >= 0:
		d.digits += strings.Repeat("0", zeros)
	case len(d.digits)-len(strings.TrimRight(d.digits, "0")) >= -zeros:
		d.digits = d.digits[:len(d.digits)+zeros]
	default:
		return d, fmt.Errorf("the decimal would have to be rounded to the schema's scale of %d", scale)
	}
	d.scale = scale
	return d, nil
}

// appendText appends a JSON number from which parseDecimal gets the same scale.
func (d decimal) appendText(dst []byte) []byte {
	const mostLeadingZeros = 100
	if d.negative && d.digits != "" {
		dst = append(dst, '-')
	}
	switch whole := len(d.digits) - d.scale; {
	case d.scale <= 0 || whole < -mostLeadingZeros:
		if dst = append(dst, d.digits...); d.digits == "" {
			dst = append(dst, '0')
		}
		if d.scale == 0 {
			return dst
		}
		return strconv.AppendInt(append(dst, 'E'), int64(-d.scale), 10)
	case whole > 0:
		return append(append(append(dst, d.digits[:whole]...), '.'), d.digits[whole:]...)
	default:
		return append(append(append(dst, "0."...), strings.Repeat("0", -whole)...), d.digits...)
	}
}

// decimalFromBytes reads an unscaled integer in big-endian two's complement.
func decimalFromBytes(unscaled []byte, scale int) (decimal, error) {
	var text string
	switch {
	case len(unscaled) == 0:
		return decimal{}, errors.New("a decimal needs at least one byte")
	case len(unscaled) > maxDigits/2:
		return decimal{}, errTooManyDigits
	case len(unscaled) <= 8:
		n := int64(int8(unscaled[0]))
		for _, b := range unscaled[1:] {
			n = n<<8 | int64(b)
		}
		text = strconv.FormatInt(n, 10)
	default:
		n := new(big.Int).SetBytes(unscaled)
		if unscaled[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		text = n.String()
	}
	d, err := parseDecimal(text)
	d.scale = scale
	return d, err
}

// bytes returns the unscaled integer in the fewest bytes of big-endian two's complement.
func (d decimal) bytes() []byte {
	var n big.Int
	n.SetString("0"+d.digits, 10) // cannot fail on digits
	negative := d.negative && n.Sign() != 0
	if negative {
		n.Sub(&n, big.NewInt(1))
	}
	unscaled := n.FillBytes(make([]byte, n.BitLen()/8+1))
	if negative {
		for i := range unscaled {
			unscaled[i] ^= 0xFF
		}
	}
	return unscaled
}

// decimalAt reads an exact number of any kind, and gives it a scale.
func decimalAt(scale int, v value.Value, s *schema.Schema) (decimal, error) {
	d, err := decimalOf(v, s)
	if err != nil {
		return d, err
	}
	return d.rescale(scale)
}
