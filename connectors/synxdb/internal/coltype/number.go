package coltype

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// takesInteger reports, quickly, whether the digits of n are sure to be right for the column.
func (t *Type) takesInteger(n int64) bool {
	switch {
	case t.Array:
		return false
	case t.Class == Integer:
		return t.Maker == User || t.holdsInteger(n)
	case t.Class == fraction:
		return t.Maker == User || t.modifier < 0 && t.name == "numeric"
	}
	return false
}

func (t *Type) holdsInteger(n int64) bool {
	switch t.name {
	case "int2":
		return n == int64(int16(n))
	case "int4":
		return n == int64(int32(n))
	}
	return true
}

// notFinite holds the names that JSON and Debezium give to the numbers without digits.
var notFinite = map[string]float64{
	"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1),
	"NAN": math.NaN(), "POSITIVE_INFINITY": math.Inf(1), "NEGATIVE_INFINITY": math.Inf(-1),
}

// readNumber returns the number that a string spells. usual says that the number is written back the same.
func readNumber(text string) (n value.Value, usual bool) {
	if f, found := notFinite[text]; found {
		return value.Double(f), true
	}
	d, err := value.ParseDecimal(strings.TrimSpace(text))
	if err != nil {
		return value.Value{}, false
	}
	if whole, fits := d.Int64(); fits && d.Scale() == 0 {
		return value.Int64(whole), d.String() == text
	}
	return d.Value(), d.String() == text
}

// appendNumber leaves it to the database to round a number to a type that the user chose, and to refuse what that cannot hold.
func (t *Type) appendNumber(dst []byte, v value.Value, s *schema.Schema) ([]byte, error) {
	if v.Kind() == value.KindString {
		switch n, usual := readNumber(v.Text()); {
		case t.Maker == FromRows && !usual:
			return dst, t.outgrownBy(v, s)
		case n.Missing():
			return append(dst, v.Text()...), nil
		default:
			v = n
		}
	}
	if !v.IsNumber() {
		return dst, t.mismatch(v, s)
	}
	if t.Class == fraction {
		if t.Maker == User {
			return appendUsual(dst, v)
		}
		return t.appendUnrounded(dst, v, s)
	}
	switch n, whole := v.ExactInt(); {
	case t.Class == objectID && n < 0:
		return dst, errors.New("an oid cannot be negative")
	case whole && (t.Maker == User || t.holdsInteger(n)):
		return strconv.AppendInt(dst, n, 10), nil
	case t.Maker != User:
		return dst, t.outgrownBy(v, s)
	}
	return appendUsual(dst, v)
}

// appendUnrounded appends a number for a real, a double or a numeric that the sink made.
func (t *Type) appendUnrounded(dst []byte, v value.Value, s *schema.Schema) ([]byte, error) {
	fits := true
	switch precision, scale := t.digits(); {
	case t.name == "float8":
		_, fits = v.ExactDouble()
	case t.name == "float4" && s.Logical() != schema.LogicalFloat:
		// The double 0.1 is written as the real 0.1 is, but would be another number once the column has widened.
		_, fits = v.ExactFloat()
		if s.Logical() == schema.LogicalDouble {
			fits = false
		} else if f, exact := v.ExactDouble(); exact && !fits {
			v = value.Double(f)
		}
	case precision > 0:
		d, err := v.Decimal()
		if _, fits = d.Fit(precision, scale); !fits || err != nil {
			return dst, t.widenTo(sqlNumeric)
		}
	}
	if !fits {
		return dst, t.outgrownBy(v, s)
	}
	return appendUsual(dst, v)
}

var (
	// dollars is how the database prints money by default.
	dollars = regexp.MustCompile(`^-?\$\d{1,3}(,\d{3})*(\.\d+)?$`)
	// sampleFraction finds the point and the decimals in Settings.MoneySample.
	sampleFraction = regexp.MustCompile(`1(\D+)(\d+)`)
)

// appendMoney writes an amount with the point of the database's locale. To some locales a dot only groups digits, so that 1.50 would be 150.
func (t *Type) appendMoney(dst []byte, v value.Value) ([]byte, error) {
	if text := v.Text(); v.Kind() == value.KindString {
		if dollars.MatchString(text) {
			text = strings.NewReplacer("$", "", ",", "").Replace(text)
		}
		v, _ = readNumber(text)
	}
	var point, decimals string
	if parts := sampleFraction.FindStringSubmatch(t.MoneySample); parts != nil {
		point, decimals = parts[1], parts[2]
	}
	amount, err := v.Decimal()
	if err == nil {
		amount, err = amount.Round(len(decimals))
	}
	if err != nil {
		return dst, errors.New("a money column takes a number, or text such as 1234.50 or $1,234.50")
	}
	return append(dst, strings.Replace(amount.String(), ".", point, 1)...), nil
}
