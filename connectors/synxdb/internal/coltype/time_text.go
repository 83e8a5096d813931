package coltype

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"streamctl/engine/value"
)

// The values of Settings.DateOrder.
const (
	DayFirst   = "DMY"
	MonthFirst = "MDY"
)

var errDateOrder = errors.New("the date is ambiguous, since the day or the month could come first; send it as 2024-12-31, or say which in url, with datestyle=dmy or datestyle=mdy")

const (
	monthName = `(?P<month>[a-z]{3,9})`
	weekday   = `(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?`
)

var (
	// dateForms match the start of a text. Each has a year of four digits or more, since no century is certain.
	dateForms = []*regexp.Regexp{
		regexp.MustCompile(`^(?P<year>\d{4,7})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)`),
		regexp.MustCompile(`^(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)`),
		regexp.MustCompile(`^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4})`),
		regexp.MustCompile(`(?i)^(?P<year>\d{4})-` + monthName + `-(?P<day>\d\d?)`),
		regexp.MustCompile(`(?i)^` + weekday + `(?P<day>\d\d?)[- ]` + monthName + `[- ](?P<year>\d{4})`),
		regexp.MustCompile(`(?i)^` + weekday + monthName + `[- ](?P<day>\d\d?),?[- ](?P<year>\d{4})`),
	}
	// yearAfterClock matches what C and Java print, such as Wed May 01 10:00:00 UTC 2024.
	yearAfterClock = regexp.MustCompile(`(?i)^([a-z]{3} [a-z]{3}) +(\d\d?) (\d\d:.*) (\d{4})$`)
	// afterDate matches the rest: the time, the zone and the era.
	afterDate = regexp.MustCompile(`(?i)^(?:[T ] *(?:(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?)|(\d\d)(\d\d)(\d\d(?:\.\d+)?))(?: ?([AP]M))?)?` +
		`(?: ?(?:(Z|UTC|GMT)|([+-])(\d\d?)((?::?\d\d){0,2})|([A-Z]+(?:/[A-Z_-]+)+)))?(?: (BC|AD))?$`)
)

// parseTime reads ISO 8601, and the other common forms that have only one meaning. The database itself would also take
// words such as now, and guess at the order of numbers. region is set for a local time with the name of a zone.
func (t *Type) parseTime(text string) (_ value.Value, region string, err error) {
	if v, ok := value.ParseTime(text); ok {
		return v, "", nil
	}
	text = strings.TrimSpace(text)
	if infinite := value.String(strings.ToLower(strings.TrimPrefix(text, "+"))); infinite.IsInfiniteTime() {
		return infinite, "", nil
	}
	day, rest, err := t.cutDate(yearAfterClock.ReplaceAllString(text, "$1 $2 $4 $3"))
	if err != nil {
		return value.Value{}, "", err
	}
	if parts := afterDate.FindStringSubmatch(rest); parts != nil {
		if v, ok := value.ParseTime(isoText(day, parts)); ok {
			return v, parts[11], nil
		}
	}
	return value.Value{}, "", fmt.Errorf("the text %.40q is no date or time with one certain meaning; send ISO 8601, such as 2024-12-31T23:59:00Z", text)
}

// calendarDay is zero for a text without a date.
type calendarDay struct{ year, month, day int }

// cutDate returns the date that starts a text, and the rest, which starts with a separator if it has a time.
func (t *Type) cutDate(text string) (d calendarDay, rest string, err error) {
	for _, form := range dateForms {
		parts := form.FindStringSubmatch(text)
		if parts == nil {
			continue
		}
		part := func(name string) int { return numberOrMonth(parts[form.SubexpIndex(name)]) }
		rest = text[len(parts[0]):]
		if form.SubexpIndex("first") < 0 {
			return calendarDay{part("year"), part("month"), part("day")}, rest, nil
		}
		const months = 12
		switch first, second := part("first"), part("second"); {
		case t.DateOrder == DayFirst, t.DateOrder == "" && (first > months || first == second):
			return calendarDay{part("year"), second, first}, rest, nil
		case t.DateOrder == MonthFirst, t.DateOrder == "" && second > months:
			return calendarDay{part("year"), first, second}, rest, nil
		}
		return d, rest, errDateOrder
	}
	return d, " " + text, nil
}

// numberOrMonth returns the value of digits, or the number of an English month, or else zero.
func numberOrMonth(text string) int {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	for month := time.January; month <= time.December && text != ""; month++ {
		if strings.HasPrefix(strings.ToLower(month.String()), strings.ToLower(text)) {
			return int(month)
		}
	}
	return 0
}

// isoText joins a date and the parts that afterDate has found. It is empty, or otherwise invalid, if they make no time.
func isoText(d calendarDay, parts []string) string {
	hourText, belowHours, half := cmp.Or(parts[1], parts[3]), cmp.Or(parts[2], ":"+parts[4]+":"+parts[5]), strings.ToUpper(parts[6])
	hour := numberOrMonth(hourText)
	if half != "" {
		if hour < 1 || hour > 12 {
			return ""
		}
		hour %= 12
		if half == "PM" {
			hour += 12
		}
	}
	clock, zone := fmt.Sprintf("%02d%s", hour, belowHours), ""
	if parts[7] != "" {
		zone = "Z"
	} else if parts[8] != "" {
		zone = fmt.Sprintf("%s%02d%s", parts[8], numberOrMonth(parts[9]), parts[10])
	}
	if d == (calendarDay{}) {
		// Debezium writes a Z on times that have no zone.
		return clock + strings.TrimSuffix(zone, "Z") + parts[11] + parts[12]
	}
	if strings.EqualFold(parts[12], "BC") {
		d.year = 1 - d.year
	}
	day := fmt.Sprintf("%+05d-%02d-%02d", d.year, d.month, d.day)
	switch {
	case hourText != "":
		return day + "T" + clock + zone
	case zone == "" || zone == "Z":
		return day
	}
	return day + "T00:00" + zone
}
