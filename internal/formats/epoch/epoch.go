// Package epoch converts times to and from the counts of milliseconds,
// microseconds or nanoseconds that Kafka Connect and Avro both store.
package epoch

import (
	"errors"
	"math"
	"time"

	"streamctl/engine/value"
)

// Time returns the time that is count units after 1970.
func Time(count int64, unit time.Duration) time.Time {
	perSecond := int64(time.Second / unit)
	return time.Unix(count/perSecond, count%perSecond*int64(unit))
}

// Count is the inverse of Time. It is not exact for a time that is finer than unit, or out of range.
func Count(t time.Time, unit time.Duration) (count int64, exact bool) {
	count = t.Unix()*int64(time.Second/unit) + int64(t.Nanosecond())/int64(unit)
	return count, Time(count, unit).Equal(t)
}

// TimeOfDay returns the time that is count units after midnight.
func TimeOfDay(count int64, unit time.Duration) (value.Value, error) {
	since := time.Duration(count) * unit
	if int64(since/unit) != count {
		return value.Value{}, errors.New("the time of day is more than 292 years from midnight")
	}
	return value.TimeOfDay(since), nil
}

// PostgreSQL's infinite timestamps are these strings in a row, and these counts in Debezium's messages.
const (
	future, futureCount = "infinity", 9223372036825200000
	past, pastCount     = "-infinity", -9223372036832400000
)

// Infinity returns the string that a timestamp's count stands for, if it is infinite.
func Infinity(count int64, unit time.Duration) (name string, infinite bool) {
	// Debezium 3.7 writes the limits of the integer in every unit.
	switch coarse := unit != time.Nanosecond; {
	case count == math.MaxInt64, coarse && count == futureCount:
		return future, true
	case count == math.MinInt64, coarse && count == pastCount:
		return past, true
	default:
		return "", false
	}
}

// InfiniteCount is the inverse of Infinity.
func InfiniteCount(v value.Value, unit time.Duration) (count int64, infinite bool) {
	if v.Kind() != value.KindString {
		return 0, false
	}
	switch name, coarse := v.Text(), unit != time.Nanosecond; {
	case name == future && coarse:
		return futureCount, true
	case name == past && coarse:
		return pastCount, true
	case name == future:
		return math.MaxInt64, true
	default:
		return math.MinInt64, name == past
	}
}
