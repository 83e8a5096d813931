// Package epoch converts times to and from the counts of milliseconds,
// microseconds or nanoseconds that Kafka Connect, Avro and Parquet store.
//
// This package is not a stable API.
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

// Day is the unit of a date.
const Day = 24 * time.Hour

// infinities returns the counts by which Debezium writes PostgreSQL's infinite dates and timestamps.
func infinities(unit time.Duration) (future, past int64) {
	switch unit {
	case Day:
		return -2147472692, -2147472691 // Both overflowed.
	case time.Nanosecond:
		return math.MaxInt64, math.MinInt64
	default:
		return 9223372036825200000, -9223372036832400000
	}
}

// Infinity returns the string that the count of a date or a timestamp stands for, if it is infinite.
func Infinity(count int64, unit time.Duration) (name string, infinite bool) {
	// Debezium 3.7 may write the limits of the integer in any unit of a timestamp. Its dates
	// overflow in another way, and are a day later if its zone is east of Greenwich.
	const futureDay = 2146033979
	switch future, past := infinities(unit); {
	case count == future, count == math.MaxInt64, unit == Day && (count == futureDay || count == futureDay+1):
		return value.Infinity, true
	case count == past, count == math.MinInt64, unit == Day && count == past+1:
		return value.NegativeInfinity, true
	default:
		return "", false
	}
}

// InfiniteCount is the inverse of Infinity.
func InfiniteCount(v value.Value, unit time.Duration) (count int64, infinite bool) {
	future, past := infinities(unit)
	if v.Text() == value.Infinity {
		return future, v.IsInfiniteTime()
	}
	return past, v.IsInfiniteTime()
}
