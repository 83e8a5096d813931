package schema

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
)

// Encoded reports whether Interpret can change a value of s. s may be nil.
func (s *Schema) Encoded() bool {
	switch s.Logical() {
	case LogicalBits, LogicalDuration, LogicalJSON:
		return true
	case LogicalDate, LogicalTime, LogicalLocalTimestamp, LogicalInstant:
		return s.Type == String || s.Type == Struct
	case LogicalZonedTime, LogicalInterval:
		return s.Type == Struct
	default:
		return false
	}
}

// Interpret returns a value of s in the one form that its logical type documents. A record carries some types as their
// source spelled them, such as an instant as text, so that they are written back the same and keys keep their ids.
// Null, and a value that already has the form, are returned as they are. It does not look into arrays or structs. s may be nil.
func (s *Schema) Interpret(v value.Value) (value.Value, error) {
	if !s.Encoded() {
		return v, nil
	}
	logical := s.Logical()
	switch kind := v.Kind(); {
	case logical == LogicalJSON:
		return documentText(v)
	case logical == LogicalBits && kind == value.KindBinary:
		_, bytes := v.Binary()
		return bitText(bytes), nil
	case logical == LogicalDuration && kind == value.KindTimeOfDay:
		return durationText(v.Int(), time.Nanosecond), nil
	case logical == LogicalDuration && (kind == value.KindInt32 || kind == value.KindInt64):
		return durationText(v.Int(), s.Unit()), nil
	case s.Type == String && kind == value.KindString && !v.IsInfiniteTime():
		return parseAs(logical, v.Text())
	case s.Type == Struct && kind == value.KindObject:
		return fromParts(logical, v)
	default:
		return v, nil
	}
}

func documentText(v value.Value) (value.Value, error) {
	if kind := v.Kind(); kind == value.KindString || kind == value.KindNull || kind == value.KindMissing {
		return v, nil
	}
	text, err := jsonvalue.Append(nil, v)
	return value.String(string(text)), err
}

// bitText reads bytes of which the first is the least significant.
func bitText(littleEndian string) value.Value {
	bytes := []byte(littleEndian)
	slices.Reverse(bytes)
	return value.String(strings.TrimLeft(new(big.Int).SetBytes(bytes).Text(2), "0"))
}

// durationText gives each part its own sign, as PostgreSQL and Java read it.
func durationText(count int64, unit time.Duration) value.Value {
	perSecond := int64(time.Second / unit)
	seconds := count / perSecond
	return value.String(fmt.Sprintf("PT%dH%dM%sS", seconds/3600, seconds/60%60, secondsText(seconds%60, count%perSecond*int64(unit))))
}

func secondsText(seconds, nanos int64) string {
	exact := new(big.Rat).SetInt64(seconds)
	digits := exact.Add(exact, big.NewRat(nanos, int64(time.Second))).FloatString(9)
	return strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
}

var parsedKinds = map[Logical]value.Kind{
	LogicalDate: value.KindDate, LogicalTime: value.KindTimeOfDay, LogicalLocalTimestamp: value.KindLocalTime, LogicalInstant: value.KindInstant,
}

// infiniteTexts is how Debezium writes PostgreSQL's infinities with time.precision.mode=isostring.
var infiniteTexts = map[string]string{
	"+5877611-06-21Z": value.Infinity, "+292278994-08-16T23:00:00Z": value.Infinity,
	"-5877611-06-22Z": value.NegativeInfinity, "-292275055-05-16T23:00:00Z": value.NegativeInfinity,
}

func parseAs(logical Logical, text string) (value.Value, error) {
	if infinity, infinite := infiniteTexts[text]; infinite {
		return value.String(infinity), nil
	}
	bare := text
	if logical != LogicalInstant {
		bare = strings.TrimSuffix(text, "Z") // Debezium puts it on types that have no zone too.
	}
	v, ok := value.ParseTime(bare)
	if !ok || v.Kind() != parsedKinds[logical] {
		return v, fmt.Errorf("the text %.40q is no %s in ISO 8601", text, logical)
	}
	return v, nil
}

// fromParts reads what Debezium sends with time.precision.mode=structured.
func fromParts(logical Logical, v value.Value) (value.Value, error) {
	part := func(name string) int64 { return v.Get(name).Int() }
	switch v.Get("specialValue").Text() {
	case "POSITIVE_INFINITY":
		return value.String(value.Infinity), nil
	case "NEGATIVE_INFINITY":
		return value.String(value.NegativeInfinity), nil
	}
	date := fmt.Sprintf("%+05d-%02d-%02d", part("year"), part("month"), part("day"))
	clock := fmt.Sprintf("%02d:%02d:%02d.%09d", part("hour"), part("minute"), part("second"), part("nanos"))
	sign, offset := "+", part("offsetSeconds")
	if offset < 0 {
		sign, offset = "-", -offset
	}
	zone := strings.TrimSuffix(fmt.Sprintf("%s%02d:%02d:%02d", sign, offset/3600, offset/60%60, offset%60), ":00")
	switch logical {
	case LogicalDate:
		return parseAs(logical, date)
	case LogicalTime:
		return parseAs(logical, clock)
	case LogicalLocalTimestamp:
		return parseAs(logical, date+"T"+clock)
	case LogicalInstant:
		return parseAs(logical, date+"T"+clock+zone)
	case LogicalZonedTime:
		return value.String(strings.TrimSuffix(strings.TrimRight(clock, "0"), ".") + zone), nil
	default:
		return value.String(fmt.Sprintf("P%dY%dM%dDT%dH%dM%sS", part("years"), part("months"), part("days"),
			part("hours"), part("minutes"), secondsText(part("seconds"), part("nanos")))), nil
	}
}
