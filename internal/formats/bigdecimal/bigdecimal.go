// Package bigdecimal converts exact decimals between text and the unscaled
// integer in two's complement that Kafka Connect and Avro both store.
package bigdecimal

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// MaxDigits is above what PostgreSQL's numeric holds. It bounds the work that an exponent can ask for.
const MaxDigits = 150_000

// ErrTooManyDigits reports a number beyond MaxDigits.
var ErrTooManyDigits = fmt.Errorf("the decimal has more than the limit of %d digits", MaxDigits)

// Number is an integer times 10^-Scale.
type Number struct {
	negative bool
	// digits has no leading zero, so it is empty for zero.
	digits string
	Scale  int
}

// Parse reads a text that must be a JSON number.
func Parse(text string) (n Number, err error) {
	var exponent int64
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		if exponent, err = strconv.ParseInt(text[at+1:], 10, 64); err != nil {
			return n, ErrTooManyDigits
		}
		text = text[:at]
	}
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	scale := int64(len(fraction)) - exponent
	n.digits, n.Scale = strings.TrimLeft(whole+fraction, "0"), int(scale)
	n.negative = negative && n.digits != ""
	if len(n.digits) > MaxDigits || scale != int64(int32(scale)) {
		return n, ErrTooManyDigits
	}
	return n, nil
}

// Precision returns the number of digits in the integer, which is none for zero.
func (n Number) Precision() int { return len(n.digits) }

// Shortest returns n with the lowest scale that holds it, so that equal numbers are ==.
func (n Number) Shortest() Number {
	if n.digits == "" {
		return Number{}
	}
	digits := strings.TrimRight(n.digits, "0")
	return Number{n.negative, digits, n.Scale - (len(n.digits) - len(digits))}
}

// Rescale fails rather than round.
func (n Number) Rescale(scale int) (Number, error) {
	switch zeros := scale - n.Scale; {
	case n.digits == "":
	case len(n.digits)+zeros > MaxDigits:
		return n, ErrTooManyDigits
	case zeros >= 0:
		n.digits += strings.Repeat("0", zeros)
	case n.Shortest().Scale <= scale:
		n.digits = n.digits[:len(n.digits)+zeros]
	default:
		return n, fmt.Errorf("the decimal would have to be rounded to the schema's scale of %d", scale)
	}
	n.Scale = scale
	return n, nil
}

// Append appends a JSON number from which Parse gets the same scale.
func (n Number) Append(dst []byte) []byte {
	const mostLeadingZeros = 100
	if n.negative {
		dst = append(dst, '-')
	}
	switch whole := len(n.digits) - n.Scale; {
	case n.Scale <= 0 || whole < -mostLeadingZeros:
		if dst = append(dst, n.digits...); n.digits == "" {
			dst = append(dst, '0')
		}
		if n.Scale == 0 {
			return dst
		}
		return strconv.AppendInt(append(dst, 'E'), int64(-n.Scale), 10)
	case whole > 0:
		return append(append(append(dst, n.digits[:whole]...), '.'), n.digits[whole:]...)
	default:
		return append(append(append(dst, "0."...), strings.Repeat("0", -whole)...), n.digits...)
	}
}

func (n Number) String() string { return string(n.Append(nil)) }

// FromBytes reads the integer in big-endian two's complement. No bytes are zero.
func FromBytes(unscaled []byte, scale int) (Number, error) {
	var text string
	switch {
	case len(unscaled) == 0:
	case len(unscaled) > MaxDigits/2:
		return Number{}, ErrTooManyDigits
	case len(unscaled) <= 8:
		small := int64(int8(unscaled[0]))
		for _, b := range unscaled[1:] {
			small = small<<8 | int64(b)
		}
		text = strconv.FormatInt(small, 10)
	default:
		large := new(big.Int).SetBytes(unscaled)
		if unscaled[0] >= 0x80 {
			large.Sub(large, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		text = large.String()
	}
	n, err := Parse(text)
	n.Scale = scale
	return n, err
}

// Bytes returns the integer in big-endian two's complement, in as few bytes as it takes but at least size.
func (n Number) Bytes(size int) []byte {
	var magnitude big.Int
	magnitude.SetString("0"+n.digits, 10) // cannot fail on digits
	// A negative number is the complement, bit by bit, of its magnitude less one.
	if n.negative {
		magnitude.Sub(&magnitude, big.NewInt(1))
	}
	unscaled := magnitude.FillBytes(make([]byte, max(magnitude.BitLen()/8+1, size)))
	if n.negative {
		for i := range unscaled {
			unscaled[i] ^= 0xFF
		}
	}
	return unscaled
}
