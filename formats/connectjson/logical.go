package connectjson

import (
	"fmt"
	"time"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/epoch"
)

// clock is a logical type that counts units of time. The zero clock is no such type.
type clock struct {
	kind value.Kind
	unit time.Duration
}

func clockOf(s *schema.Schema) clock {
	switch s.Logical() {
	case schema.LogicalDate:
		return clock{value.KindDate, epoch.Day}
	case schema.LogicalTime:
		return clock{value.KindTimeOfDay, s.Unit()}
	case schema.LogicalInstant:
		return clock{value.KindDateTime, s.Unit()}
	case schema.LogicalLocalTimestamp:
		return clock{value.KindLocalTime, s.Unit()}
	default:
		return clock{}
	}
}

// add adds what a count means. The count is within the range of the base type.
func (c clock) add(b *value.Builder, name string, n int64) error {
	switch infinity, infinite := epoch.Infinity(n, c.unit); {
	case c.kind == value.KindTimeOfDay:
		since, err := epoch.TimeOfDay(n, c.unit)
		b.Add(name, since)
		return err
	case infinite:
		b.AddString(name, infinity)
	case c.kind == value.KindDate:
		b.Add(name, value.Date(int32(n)))
	case c.kind == value.KindDateTime:
		b.Add(name, value.DateTime(n))
	default:
		b.Add(name, value.LocalTime(epoch.Time(n, c.unit)))
	}
	return nil
}

// count is the inverse of add.
func (c clock) count(v value.Value, s *schema.Schema) (int64, error) {
	isTimestamp := c.kind == value.KindDateTime || c.kind == value.KindLocalTime
	switch endless, infinite := epoch.InfiniteCount(v, c.unit); {
	case c.kind == value.KindDate && v.Kind() == c.kind:
		return v.Int(), nil
	case c.kind == value.KindDate && infinite:
		return endless, nil
	case v.Kind() == value.KindTimeOfDay && (c.kind == value.KindTimeOfDay || s.Logical() == schema.LogicalDuration):
		if v.Int()%int64(s.Unit()) != 0 {
			return 0, fmt.Errorf("the time is finer than %s can hold", s.Name)
		}
		return v.Int() / int64(s.Unit()), nil
	case !isTimestamp:
	case infinite:
		return endless, nil
	case v.Kind() == value.KindDateTime, v.Kind() == value.KindInstant, v.Kind() == value.KindLocalTime:
		n, exact := epoch.Count(v.Time(), c.unit)
		if _, reserved := epoch.Infinity(n, c.unit); !exact || reserved {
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
