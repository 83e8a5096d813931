package marklogic

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"streamctl/engine/value"
)

const (
	typePrefix   = "xs:"
	stringType   = "xs:string"
	decimalType  = "xs:decimal"
	dateTimeType = "xs:dateTime"
)

// bound is a value of the constraint or tiebreak column, as the server wrote it.
type bound struct {
	// Type is an XML Schema type, such as xs:integer.
	Type  string `json:"type,omitempty"`
	Value string `json:"value"`
}

// family groups the types whose values are compared alike.
type family uint8

const (
	textual family = iota
	exact
	floating
	temporal
)

var families = map[string]family{
	decimalType: exact, "xs:integer": exact, "xs:long": exact, "xs:int": exact, "xs:short": exact, "xs:byte": exact,
	"xs:unsignedLong": exact, "xs:unsignedInt": exact, "xs:unsignedShort": exact, "xs:unsignedByte": exact,
	"xs:positiveInteger": exact, "xs:nonNegativeInteger": exact, "xs:negativeInteger": exact, "xs:nonPositiveInteger": exact,
	"xs:double": floating, "xs:float": floating,
	dateTimeType: temporal, "xs:date": temporal, "xs:time": temporal,
}

var timeLayouts = map[string]string{dateTimeType: "2006-01-02T15:04:05", "xs:date": time.DateOnly, "xs:time": time.TimeOnly}

// newBound returns a cell's value. An error continues a sentence about its column.
func newBound(c cell) (*bound, error) {
	switch {
	case !c.defined:
		return nil, errors.New("has no value in one row; choose a column that always has one")
	case !strings.HasPrefix(c.typ, typePrefix):
		return nil, fmt.Errorf("has the type %q, which has no order to resume in; choose a number, a time or a string", c.typ)
	case c.text == "NaN" && families[c.typ] == floating:
		return nil, errors.New("is NaN in one row, which has no place in an order; leave such rows out in the query")
	}
	return &bound{c.typ, c.text}, nil
}

// parseBound gives a type to a value that was stored without one.
func parseBound(typ, text string) (*bound, error) {
	b, valid := &bound{typ, text}, true
	switch families[typ] {
	case exact:
		b.Value, valid = plainDecimal(text)
	case floating:
		n, err := strconv.ParseFloat(text, 64)
		valid = err == nil && !math.IsNaN(n)
	case temporal:
		_, _, valid = b.clock()
	case textual:
		valid = typ == stringType || text != "null"
	}
	if !valid {
		return nil, fmt.Errorf("%q is not a value of type %s", text, typ)
	}
	return b, nil
}

func timeBound(t time.Time) *bound {
	return &bound{dateTimeType, t.UTC().Format("2006-01-02T15:04:05.000Z")}
}

func (b *bound) String() string {
	if b.Type == stringType {
		return strconv.Quote(b.Value)
	}
	return b.Value
}

// binding returns the type and text with which the value goes to the server. A decimal
// column may report a whole number as an integer, so a number's digits decide its type.
func (b *bound) binding() (typ, text string) {
	plain, isNumber := plainDecimal(b.Value)
	if families[b.Type] != exact || !isNumber {
		return strings.TrimPrefix(b.Type, typePrefix), b.Value
	}
	if b.Type != decimalType {
		if _, err := strconv.ParseInt(plain, 10, 64); err == nil {
			return "long", plain
		}
		if _, err := strconv.ParseUint(plain, 10, 64); err == nil {
			return "unsignedLong", plain
		}
	}
	return "decimal", plain
}

// likeness says whether the server takes two values for equal.
type likeness uint8

const (
	different likeness = iota
	same
	// undecided is for values whose equality depends on the server, such as on its time zone or a collation.
	undecided
)

func likenessOf(equal bool) likeness {
	if equal {
		return same
	}
	return different
}

func (b *bound) compare(other *bound) likeness {
	mine, theirs := families[b.Type], families[other.Type]
	switch {
	case b.Value == other.Value:
		return same
	case b.Type == stringType && folded(b.Value) == folded(other.Value):
		return undecided
	case mine == textual || theirs == textual:
		return different
	case mine == temporal:
		return b.compareTimes(other)
	case mine == exact && theirs == exact:
		x, xValid := plainDecimal(b.Value)
		y, yValid := plainDecimal(other.Value)
		if xValid && yValid {
			return likenessOf(x == y)
		}
	default:
		x, xErr := strconv.ParseFloat(b.Value, 64)
		y, yErr := strconv.ParseFloat(other.Value, 64)
		if xErr == nil && yErr == nil {
			return likenessOf(x == y)
		}
	}
	return undecided
}

// folded drops what a collation may ignore: case, accents, width, spaces and punctuation.
func folded(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		text = cases.Fold().String(norm.NFKD.String(text))
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
}

func (b *bound) compareTimes(other *bound) likeness {
	const zoneStep, widestZone = 15 * time.Minute, 14 * time.Hour
	x, xZoned, xValid := b.clock()
	y, yZoned, yValid := other.clock()
	gap := x.Sub(y).Abs()
	if !xValid || !yValid || xZoned != yZoned && gap <= widestZone && gap%zoneStep == 0 {
		return undecided
	}
	return likenessOf(gap == 0)
}

// clock reads a temporal value. One without a zone counts as UTC.
func (b *bound) clock() (t time.Time, zoned, valid bool) {
	const zoneSize = len("+01:00")
	layout, n := timeLayouts[b.Type], len(b.Value)
	zoned = strings.HasSuffix(b.Value, "Z") || n > zoneSize && b.Value[n-3] == ':' && (b.Value[n-zoneSize] == '+' || b.Value[n-zoneSize] == '-')
	if zoned {
		layout += "Z07:00"
	}
	t, err := time.Parse(layout, b.Value)
	return t, zoned, err == nil
}

// instant returns the moment that the value names, if it names one.
func (b *bound) instant() (time.Time, bool) {
	if b == nil || b.Type != dateTimeType {
		return time.Time{}, false
	}
	t, zoned, valid := b.clock()
	return t, zoned && valid
}

// plainDecimal returns a number's only spelling without an exponent, a plus sign or needless zeros.
func plainDecimal(text string) (plain string, valid bool) {
	const widestShift = 400 // beyond that of any double
	d, err := value.ParseDecimal(text)
	if err != nil || d.Scale() < -widestShift || d.Scale() > len(text)+widestShift {
		return "", false
	}
	d = d.Shortest()
	if d.Scale() <= len(d.Digits()) {
		d, err = d.Rescale(max(d.Scale(), 0))
		return d.String(), err == nil
	}
	// String would use an exponent for many leading zeros.
	plain = "0." + strings.Repeat("0", d.Scale()-len(d.Digits())) + d.Digits()
	if d.Negative() {
		plain = "-" + plain
	}
	return plain, true
}
