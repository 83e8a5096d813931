package marklogictest

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A kind is a family of types whose values compare with each other.
type kind uint8

const (
	nullKind kind = iota
	numberKind
	stringKind
	booleanKind
	dateTimeKind
	dateKind
	timeKind
	jsonKind
	xmlKind
)

// A value is a cell or an operand. The zero value is null.
type value struct {
	kind kind
	// wireType is the type that a response reports.
	wireType string
	text     string

	// Numbers are in float if isFloat, else in fraction if that is set, else in whole.
	// Booleans are 0 or 1 in whole. Times are seconds in whole, with nanos.
	isFloat  bool
	nanos    int32
	whole    int64
	float    float64
	fraction *big.Rat
}

// A dataType is a type of columns, bindings and casts.
type dataType struct {
	wireType string
	parse    func(text string) (v value, ok bool)
}

var dataTypes = map[string]dataType{
	"int":          {"xs:integer", integerParser(32)},
	"long":         {"xs:integer", integerParser(64)},
	"integer":      {"xs:integer", integerParser(64)},
	"unsignedLong": {"xs:integer", parseUnsignedLong},
	"decimal":      {"xs:decimal", parseDecimal},
	"float":        {"xs:float", floatParser(32)},
	"double":       {"xs:double", floatParser(64)},
	"string":       {"xs:string", func(text string) (value, bool) { return stringValue(text), true }},
	"boolean":      {"xs:boolean", parseBoolean},
	"dateTime":     {"xs:dateTime", timeParser(dateTimeKind, "2006-01-02T15:04:05")},
	"date":         {"xs:date", timeParser(dateKind, time.DateOnly)},
	"time":         {"xs:time", timeParser(timeKind, time.TimeOnly)},
}

// documentTypes are for columns only.
var documentTypes = map[string]dataType{
	"json": {"object", parseJSONDocument},
	"xml":  {"element", func(text string) (value, bool) { return value{kind: xmlKind, text: text}, true }},
}

var (
	decimalPattern = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)$`)
	floatPattern   = regexp.MustCompile(`^([+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|-?INF|NaN)$`)
	maxDecimal     = new(big.Rat).SetUint64(math.MaxUint64)
)

func (t dataType) cast(text string) (value, error) {
	v, ok := t.parse(text)
	if !ok {
		return value{}, queryError("XDMP-CAST", "Invalid cast: %q cast as %s", text, t.wireType)
	}
	v.wireType = cmp.Or(v.wireType, t.wireType)
	return v, nil
}

func stringValue(text string) value {
	return value{kind: stringKind, wireType: "xs:string", text: text}
}

func integerValue(n int64) value {
	return value{kind: numberKind, wireType: "xs:integer", text: strconv.FormatInt(n, 10), whole: n}
}

func booleanValue(b bool) value {
	v := value{kind: booleanKind, wireType: "xs:boolean", text: strconv.FormatBool(b)}
	if b {
		v.whole = 1
	}
	return v
}

func (v value) isTrue() bool { return v.kind == booleanKind && v.whole == 1 }

func (v value) typeName() string { return cmp.Or(v.wireType, "null") }

func integerParser(bits int) func(string) (value, bool) {
	return func(text string) (value, bool) {
		n, err := strconv.ParseInt(text, 10, bits)
		return integerValue(n), err == nil
	}
}

func parseUnsignedLong(text string) (value, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	return value{kind: numberKind, text: strconv.FormatUint(n, 10), fraction: new(big.Rat).SetUint64(n)}, err == nil
}

func parseDecimal(text string) (value, bool) {
	if !decimalPattern.MatchString(text) {
		return value{}, false
	}
	text = asJSONNumber(text)
	exact, ok := new(big.Rat).SetString(text)
	return value{kind: numberKind, text: text, fraction: exact}, ok && new(big.Rat).Abs(exact).Cmp(maxDecimal) <= 0
}

func floatParser(bits int) func(string) (value, bool) {
	return func(text string) (value, bool) {
		f, err := strconv.ParseFloat(text, bits)
		if err != nil && !errors.Is(err, strconv.ErrRange) || !floatPattern.MatchString(text) {
			return value{}, false
		}
		switch {
		case math.IsInf(f, 1):
			text = "INF"
		case math.IsInf(f, -1):
			text = "-INF"
		case !math.IsNaN(f):
			text = asJSONNumber(text)
		}
		return value{kind: numberKind, text: text, isFloat: true, float: f}, true
	}
}

// asJSONNumber respells the XSD forms that JSON lacks, such as "+1", "01", ".5" and "5.".
func asJSONNumber(text string) string {
	sign, exponent := "", ""
	if text[0] == '-' {
		sign = "-"
	}
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		text, exponent = text[:at], text[at:]
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(text, "+-0"), ".")
	if fraction != "" {
		fraction = "." + fraction
	}
	return sign + cmp.Or(whole, "0") + fraction + exponent
}

func parseBoolean(text string) (value, bool) {
	isTrue := text == "true" || text == "1"
	return booleanValue(isTrue), isTrue || text == "false" || text == "0"
}

// timeParser reads a time with or without a zone. One without is in UTC.
func timeParser(k kind, layout string) func(string) (value, bool) {
	zoned := layout + "Z07:00"
	return func(text string) (value, bool) {
		t, err := time.Parse(zoned, text)
		if err != nil {
			t, err = time.Parse(layout, text)
		}
		// Go also takes a comma before the fraction, which XSD does not.
		return value{kind: k, text: text, whole: t.Unix(), nanos: int32(t.Nanosecond())}, err == nil && !strings.Contains(text, ",")
	}
}

func parseJSONDocument(text string) (value, bool) {
	v := value{kind: jsonKind, text: text}
	if strings.HasPrefix(text, "[") {
		v.wireType = "array"
	}
	return v, json.Valid([]byte(text))
}

// checkComparable refuses two values, neither of them null, that have no order.
func checkComparable(a, b value) error {
	if a.kind != b.kind || a.kind == jsonKind || a.kind == xmlKind {
		return queryError("XDMP-COMPARE", "Items not comparable: %s %q and %s %q", a.wireType, a.text, b.wireType, b.text)
	}
	return nil
}

// compare orders two values that checkComparable accepts. Strings go by code point.
func compare(a, b value) int {
	switch {
	case a.kind == stringKind:
		return strings.Compare(a.text, b.text)
	case a.isFloat || b.isFloat:
		return cmp.Compare(a.approximate(), b.approximate())
	case a.fraction != nil || b.fraction != nil:
		return a.exact().Cmp(b.exact())
	default:
		return cmp.Or(cmp.Compare(a.whole, b.whole), cmp.Compare(a.nanos, b.nanos))
	}
}

func (v value) exact() *big.Rat {
	if v.fraction != nil {
		return v.fraction
	}
	return new(big.Rat).SetInt64(v.whole)
}

func (v value) approximate() float64 {
	if v.isFloat {
		return v.float
	}
	f, _ := v.exact().Float64()
	return f
}
