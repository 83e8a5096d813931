package expression

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// mostDigits bounds the time that one operation takes. It is beyond any Decimal128.
const (
	mostDigits = 10_000
	mostBits   = mostDigits * 10 / 3
)

var (
	errTooLong  = fmt.Errorf("a number has more than %d digits", mostDigits)
	decimalForm = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
)

// decimal is an exact number. It is a fraction, so that a quotient is exact too.
type decimal struct {
	exact *big.Rat
	// places is the least number of digits to write after the point, which keeps the zero of 9.90.
	places int
}

// parseDecimal reads text of the decimalForm.
func parseDecimal(text string) (decimal, error) {
	mantissa, power, scaled := strings.Cut(strings.ToLower(text), "e")
	exponent := 0
	if scaled {
		var err error
		if exponent, err = strconv.Atoi(power); err != nil || exponent < -mostDigits || exponent > mostDigits {
			return decimal{}, errTooLong
		}
	}
	if len(mantissa) > mostDigits {
		return decimal{}, errTooLong
	}
	exact, valid := new(big.Rat).SetString(text)
	if !valid {
		return decimal{}, errors.New("the text is not a number")
	}
	_, fraction, _ := strings.Cut(mantissa, ".")
	return decimal{exact, max(len(fraction)-exponent, 0)}, nil
}

// toDecimal converts a loaded number that is finite. A float64 counts as the
// digits that it is printed with, so that the double 0.1 equals the literal.
func toDecimal(x any) (decimal, bool) {
	switch x := x.(type) {
	case decimal:
		return x, true
	case int:
		return decimal{exact: new(big.Rat).SetInt64(int64(x))}, true
	case float64:
		if x == math.Trunc(x) && math.Abs(x) < 1<<63 {
			return toDecimal(int(x))
		}
		d, err := parseDecimal(strconv.FormatFloat(x, 'e', -1, 64))
		return d, err == nil
	default:
		return decimal{}, false
	}
}

func (d decimal) bits() int { return max(d.exact.Num().BitLen(), d.exact.Denom().BitLen()) }

func (d decimal) text() (string, error) {
	needed, ends := d.exact.FloatPrec()
	if !ends {
		return "", errors.New("the digits of the quotient never end; say how to round it, with round(x, places) or float(x)")
	}
	return d.exact.FloatString(max(needed, d.places)), nil
}

// round takes halves away from zero.
func (d decimal) round(places int) (decimal, error) { return parseDecimal(d.exact.FloatString(places)) }

// whole returns n as an int if it fits one.
func whole(n *big.Int) any {
	if n.IsInt64() {
		return int(n.Int64())
	}
	return decimal{exact: new(big.Rat).SetInt(n)}
}

func (d decimal) truncated() *big.Int { return new(big.Int).Quo(d.exact.Num(), d.exact.Denom()) }

func (d decimal) floor() *big.Int { return new(big.Int).Div(d.exact.Num(), d.exact.Denom()) }

func (d decimal) negated() decimal { return decimal{new(big.Rat).Neg(d.exact), d.places} }
