package coltype

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
)

var (
	errNoUnit = errors.New("a number does not say in which unit it counts time; cast the field with a map, such as to epoch_millis, or send a schema with the message")
	errNoZone = errors.New("the time has no zone, and the database would take it for one in its own, which is not UTC; say which zone is meant in url, such as with timezone=UTC")
	errNanos  = errors.New("the time is finer than the microseconds that the database keeps; to have it rounded, give the column a precision with ALTER TABLE, such as timestamp(6)")
)

// timeClass returns the class that holds a kind of time as it is, or Other for any other kind.
func timeClass(kind value.Kind) Class {
	switch kind {
	case value.KindDate:
		return date
	case value.KindTimeOfDay:
		return clock
	case value.KindLocalTime:
		return timestamp
	case value.KindInstant, value.KindDateTime:
		return instant
	default:
		return Other
	}
}

// readTime gives a value the kind of time that it means. region is set for a local time with the name of a zone.
func (t *Type) readTime(v value.Value, s *schema.Schema) (_ value.Value, region string, err error) {
	if s.Logical() == schema.LogicalDuration {
		if n, unit := v.Int(), s.Unit(); v.IsNumber() && max(n, -n) < math.MaxInt64/int64(unit) {
			return value.TimeOfDay(time.Duration(n) * unit), "", nil
		}
	} else if v, err = s.Interpret(v); err != nil {
		return v, "", err
	}
	if v.Kind() != value.KindString {
		return v, "", nil
	}
	return t.parseTime(v.Text())
}

// appendTime is for date, time, timestamp and timestamptz.
func (t *Type) appendTime(dst []byte, given value.Value, s *schema.Schema) ([]byte, error) {
	if t.Maker != User && (s.Logical() == schema.LogicalDuration || s.Logical() == schema.LogicalInterval) {
		return dst, t.outgrownBy(given, s)
	}
	v, region, err := t.readTime(given, s)
	class := timeClass(v.Kind())
	switch {
	case err != nil:
		return dst, err
	case v.IsInfiniteTime():
		return append(dst, v.Text()...), nil
	case v.IsNumber():
		return dst, errNoUnit
	case class == Other, (class == clock) != (t.Class == clock):
		return dst, t.mismatch(v, s)
	case class == clock:
		return t.appendClock(dst, v, s)
	case region != "" && t.Class != instant:
		return dst, errors.New("only a timestamptz column takes a time with the name of a zone; send an offset such as +02:00")
	case t.Maker == FromRows && class != t.Class && (class != date || t.Class != timestamp) && region == "":
		return dst, t.outgrownBy(v, s)
	}
	at := v.Time()
	layout, zone := "-01-02 15:04:05.999999999", ""
	switch {
	case t.Class == date && !at.Equal(at.Truncate(24*time.Hour)):
		return dst, t.mismatch(v, s)
	case t.Maker != User && at.Nanosecond()%int(time.Microsecond) != 0:
		return dst, errNanos
	case t.Class == date:
		layout = "-01-02"
	case t.Class == timestamp:
	case class == instant:
		zone = "+00"
	case region != "":
		zone = " " + region
	case !t.ZoneKnown:
		return dst, errNoZone
	}
	return appendCalendar(dst, at, layout, zone), nil
}

// appendCalendar appends the year, then the rest by a layout, then the zone, then the era, of which Go knows nothing.
func appendCalendar(dst []byte, at time.Time, layout, zone string) []byte {
	year, era := at.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	if year < 1000 {
		dst = fmt.Appendf(dst, "%04d", year)
	} else {
		dst = strconv.AppendInt(dst, int64(year), 10)
	}
	return append(append(at.AppendFormat(dst, layout), zone...), era...)
}

func (t *Type) appendClock(dst []byte, v value.Value, s *schema.Schema) ([]byte, error) {
	switch since := time.Duration(v.Int()); {
	case since < 0 || since > 24*time.Hour:
		return dst, t.mismatch(v, s)
	case t.Maker != User && since%time.Microsecond != 0:
		return dst, errNanos
	}
	return jsonvalue.AppendTime(dst, v), nil
}

var trailingOffset = regexp.MustCompile(`\d ?(Z|[+-]\d\d(:?\d\d){0,2})$`)

func (t *Type) appendZonedClock(dst []byte, v value.Value, s *schema.Schema) (_ []byte, err error) {
	if v, err = s.Interpret(v); err != nil {
		return dst, err
	}
	zone := ""
	if v.Kind() == value.KindString {
		text := v.Text()
		if parts := trailingOffset.FindStringSubmatch(text); parts != nil {
			zone = parts[1]
		}
		if v, _, err = t.parseTime(strings.TrimSuffix(text, zone)); err != nil {
			return dst, err
		}
	}
	switch {
	case v.IsNumber():
		return dst, errNoUnit
	case v.Kind() != value.KindTimeOfDay, zone == "" && t.Maker == FromRows:
		return dst, t.mismatch(v, s)
	case zone == "" && !t.ZoneKnown:
		return dst, errNoZone
	}
	dst, err = t.appendClock(dst, v, s)
	return append(dst, zone...), err
}
