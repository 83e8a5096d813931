package connectjson

import (
	"errors"
	"fmt"
	"math"
	"time"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// The names of Debezium's semantic types that this package converts or infers.
const (
	DebeziumDate         = "io.debezium.time.Date"                 // value.KindDate
	DebeziumTime         = "io.debezium.time.Time"                 // value.KindTimeOfDay
	MicroTime            = "io.debezium.time.MicroTime"            // value.KindTimeOfDay
	NanoTime             = "io.debezium.time.NanoTime"             // value.KindTimeOfDay
	DebeziumTimestamp    = "io.debezium.time.Timestamp"            // value.KindLocalTime
	MicroTimestamp       = "io.debezium.time.MicroTimestamp"       // value.KindLocalTime
	NanoTimestamp        = "io.debezium.time.NanoTimestamp"        // value.KindLocalTime
	ZonedTimestamp       = "io.debezium.time.ZonedTimestamp"       // value.KindString
	UUID                 = "io.debezium.data.Uuid"                 // value.KindString
	VariableScaleDecimal = "io.debezium.data.VariableScaleDecimal" // value.KindNumber
)

// Under a timestamp's schema, these strings stand for PostgreSQL's infinite timestamps.
const (
	infinity         = "infinity"
	negativeInfinity = "-infinity"
)

// clock is a logical type that counts units of time. The zero clock is no such type.
type clock struct {
	kind value.Kind
	unit time.Duration
}

// clockOf takes a name on the wrong base type for an unknown one.
func clockOf(s *schema.Schema) clock {
	if s.Type == schema.Int32 {
		switch s.Name {
		case schema.Date, DebeziumDate:
			return clock{kind: value.KindDate}
		case schema.Time, DebeziumTime:
			return clock{value.KindTimeOfDay, time.Millisecond}
		}
	}
	if s.Type == schema.Int64 {
		switch s.Name {
		case schema.Timestamp:
			return clock{value.KindDateTime, time.Millisecond}
		case MicroTime:
			return clock{value.KindTimeOfDay, time.Microsecond}
		case NanoTime:
			return clock{value.KindTimeOfDay, time.Nanosecond}
		case DebeziumTimestamp:
			return clock{value.KindLocalTime, time.Millisecond}
		case MicroTimestamp:
			return clock{value.KindLocalTime, time.Microsecond}
		case NanoTimestamp:
			return clock{value.KindLocalTime, time.Nanosecond}
		}
	}
	return clock{}
}

// infinities returns the counts that Debezium writes for infinite timestamps.
func (c clock) infinities() (negative, positive int64) {
	if c.unit == time.Nanosecond {
		return math.MinInt64, math.MaxInt64
	}
	return -9223372036832400000, 9223372036825200000
}

func (c clock) time(n int64) time.Time {
	perSecond := int64(time.Second / c.unit)
	return time.Unix(n/perSecond, n%perSecond*int64(c.unit))
}

// add adds what a count means. The count is within the range of the base type.
func (c clock) add(b *value.Builder, name string, n int64) error {
	switch negative, positive := c.infinities(); {
	case c.kind == value.KindDate:
		b.Add(name, value.Date(int32(n)))
	case c.kind == value.KindTimeOfDay:
		since := time.Duration(n) * c.unit
		if int64(since/c.unit) != n {
			return errors.New("the time of day is more than 292 years from midnight")
		}
		b.Add(name, value.TimeOfDay(since))
	case n == negative || n == math.MinInt64: // Debezium 3.7 writes the limits in every unit.
		b.AddString(name, negativeInfinity)
	case n == positive || n == math.MaxInt64:
		b.AddString(name, infinity)
	case c.kind == value.KindDateTime:
		b.Add(name, value.DateTime(n))
	default:
		b.Add(name, value.LocalTime(c.time(n)))
	}
	return nil
}

// count is the inverse of add.
func (c clock) count(v value.Value, s *schema.Schema) (int64, error) {
	isTimestamp := c.kind == value.KindDateTime || c.kind == value.KindLocalTime
	switch negative, positive := c.infinities(); {
	case c.kind == value.KindDate && v.Kind() == c.kind:
		return v.Int(), nil
	case c.kind == value.KindTimeOfDay && v.Kind() == c.kind:
		if v.Int()%int64(c.unit) != 0 {
			return 0, fmt.Errorf("the time is finer than %s can hold", s.Name)
		}
		return v.Int() / int64(c.unit), nil
	case !isTimestamp:
	case v.Kind() == value.KindString && v.Text() == negativeInfinity:
		return negative, nil
	case v.Kind() == value.KindString && v.Text() == infinity:
		return positive, nil
	case v.Kind() == value.KindDateTime, v.Kind() == value.KindInstant, v.Kind() == value.KindLocalTime:
		t := v.Time()
		n := t.Unix()*int64(time.Second/c.unit) + int64(t.Nanosecond())/int64(c.unit)
		if !c.time(n).Equal(t) || n == negative || n == positive {
			return 0, fmt.Errorf("the time is finer, or further from 1970, than %s can hold", s.Name)
		}
		return n, nil
	}
	return 0, mismatch(v, s)
}

// checkRange reports whether an integer suits s.
func checkRange(n int64, s *schema.Schema) error {
	const millisPerDay = 24 * 60 * 60 * 1000
	switch {
	case s.Type == schema.Int64:
	case s.Type == schema.Int32 && s.Name == schema.Time && (n < 0 || n > millisPerDay):
		return fmt.Errorf("%s must be within one day", s.Name)
	case s.Type == schema.Int32 && n != int64(int32(n)),
		s.Type == schema.Int16 && n != int64(int16(n)),
		s.Type == schema.Int8 && n != int64(int8(n)):
		return fmt.Errorf("the integer does not fit the schema's %s", s.Type)
	}
	return nil
}

// mismatch reports that v is not of the type that s declares.
func mismatch(v value.Value, s *schema.Schema) error {
	want := string(s.Type)
	if s.Name != "" {
		want += " (" + s.Name + ")"
	}
	return fmt.Errorf("the schema says %s, but the value is %s", want, describe(v))
}

func describe(v value.Value) string {
	switch v.Kind() {
	case value.KindMissing:
		return "absent"
	case value.KindNull:
		return "null"
	case value.KindBool:
		return "a boolean"
	case value.KindInt32, value.KindInt64:
		return "an integer"
	case value.KindNumber, value.KindDouble, value.KindDecimal128:
		return "a number that is no 64-bit integer"
	case value.KindString:
		return "a string"
	case value.KindBinary, value.KindRaw:
		return "binary data"
	case value.KindObject:
		return "an object"
	case value.KindArray:
		return "an array"
	case value.KindDate, value.KindTimeOfDay, value.KindDateTime, value.KindInstant, value.KindLocalTime:
		return "a date or a time"
	default:
		return fmt.Sprintf("of the BSON type 0x%02X", byte(v.Kind()))
	}
}
