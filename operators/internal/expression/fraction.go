package expression

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	"streamctl/engine/value"
)

// mostDigits bounds the time that one operation takes. It is beyond any Decimal128.
const (
	mostDigits = 10_000
	mostBits   = mostDigits * 10 / 3
)

var errTooLong = fmt.Errorf("a number has more than %d digits", mostDigits)

// fraction is an exact number in the course of a calculation. Unlike a value.Decimal, it can hold any quotient.
type fraction struct {
	exact *big.Rat
	// places is the least number of digits to write after the point, which keeps the zero of 9.90.
	places int
}

// fractionOf takes what a function that makes a value.Decimal returns.
func fractionOf(d value.Decimal, err error) (fraction, error) {
	switch {
	case errors.Is(err, value.ErrNotNumber):
		return fraction{}, errors.New("the text is not a number")
	case err != nil:
		return fraction{}, err
	case max(len(d.Digits()), d.Scale(), -d.Scale()) > mostDigits:
		return fraction{}, errTooLong
	}
	exact, err := d.Rat()
	return fraction{exact, max(d.Scale(), 0)}, err
}

// toFraction converts a loaded number that is finite. A float64 counts as the
// digits that it is printed with, so that the double 0.1 equals the literal.
func toFraction(x any) (fraction, bool) {
	switch x := x.(type) {
	case fraction:
		return x, true
	case int:
		return fraction{exact: new(big.Rat).SetInt64(int64(x))}, true
	case float64:
		if x == math.Trunc(x) && math.Abs(x) < 1<<63 {
			return toFraction(int(x))
		}
		f, err := fractionOf(value.Double(x).Decimal())
		return f, err == nil
	default:
		return fraction{}, false
	}
}

func (f fraction) bits() int { return max(f.exact.Num().BitLen(), f.exact.Denom().BitLen()) }

func (f fraction) stored() (value.Value, error) {
	d, err := value.DecimalFromRat(f.exact, f.places)
	if errors.Is(err, value.ErrEndless) {
		err = fmt.Errorf("%w; say how to round it, with round(x, places) or float(x)", err)
	}
	return d.Value(), err
}

// round takes halves away from zero.
func (f fraction) round(places int) (fraction, error) {
	return fractionOf(value.ParseDecimal(f.exact.FloatString(places)))
}

// whole returns n as an int if it fits one.
func whole(n *big.Int) any {
	if n.IsInt64() {
		return int(n.Int64())
	}
	return fraction{exact: new(big.Rat).SetInt(n)}
}

func (f fraction) truncated() *big.Int { return new(big.Int).Quo(f.exact.Num(), f.exact.Denom()) }

func (f fraction) floor() *big.Int { return new(big.Int).Div(f.exact.Num(), f.exact.Denom()) }

func (f fraction) negated() fraction { return fraction{new(big.Rat).Neg(f.exact), f.places} }
