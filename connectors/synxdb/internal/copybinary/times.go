package copybinary

import (
	"bytes"
	"encoding/binary"
	"time"
)

const (
	dateSize, clockSize = len("2026-05-04"), len(" 09:30:12")
	secondsPerDay       = 24 * 60 * 60
	// epoch is the start of the year 2000, from which PostgreSQL counts, in Unix time.
	epoch = 946_684_800
)

func daysOf(date []byte) (days int64, ok bool) {
	if len(date) != dateSize || date[4] != '-' || date[7] != '-' {
		return 0, false
	}
	year, month, day := digits(date[:4]), digits(date[5:7]), digits(date[8:])
	t := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	return (t.Unix() - epoch) / secondsPerDay, year >= 1 && month >= 1 && month <= 12 && day >= 1 && (day <= 28 || t.Month() == time.Month(month) && day <= 31)
}

func appendDate(dst, field []byte) ([]byte, bool) {
	days, ok := daysOf(field)
	return binary.BigEndian.AppendUint32(dst, uint32(days)), ok
}

// appendTimestamp declines what the server would round or carry over: a seventh decimal, a leap second, the hour 24.
func appendTimestamp(dst, field []byte) ([]byte, bool) {
	const decimals = 6
	if len(field) < dateSize+clockSize {
		return dst, false
	}
	days, ok := daysOf(field[:dateSize])
	clock, fraction := field[dateSize:dateSize+clockSize], field[dateSize+clockSize:]
	hour, minute, second, micros := digits(clock[1:3]), digits(clock[4:6]), digits(clock[7:]), int64(0)
	if len(fraction) > 0 {
		if fraction[0] != '.' || len(fraction) == 1 || len(fraction) > 1+decimals {
			return dst, false
		}
		micros = digits(fraction[1:]) * powersOfTen[1+decimals-len(fraction)]
	}
	ok = ok && (clock[0] == ' ' || clock[0] == 'T') && clock[3] == ':' && clock[6] == ':' && min(hour, minute, second, micros) >= 0 && hour < 24 && minute < 60 && second < 60
	return binary.BigEndian.AppendUint64(dst, uint64((days*secondsPerDay+hour*3600+minute*60+second)*1e6+micros)), ok
}

// appendInstant takes only a time in UTC.
func appendInstant(dst, field []byte) ([]byte, bool) {
	for _, zone := range [...]string{"+00", "Z", "+00:00"} {
		if local, found := bytes.CutSuffix(field, []byte(zone)); found {
			return appendTimestamp(dst, local)
		}
	}
	return dst, false
}
