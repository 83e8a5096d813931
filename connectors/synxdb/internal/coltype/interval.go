package coltype

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// intervalField is one of the units that an interval's type can end with, as in interval day to minute.
type intervalField struct {
	name string
	// bit is set in the upper half of the type's modifier if the type has the field.
	bit int
	// length is what Debezium counts for it.
	length time.Duration
	// words are its spellings, with a capital for ISO 8601's month.
	words string
}

const averageMonth = 730*time.Hour + 30*time.Minute

// intervalFields starts with the longest.
var intervalFields = []intervalField{
	{"years", 1 << 2, 12 * averageMonth, "y yr yrs year years"},
	{"months", 1 << 1, averageMonth, "M mon mons month months"},
	{"days", 1 << 3, 24 * time.Hour, "w week weeks d day days"},
	{"hours", 1 << 10, time.Hour, "h hr hrs hour hours"},
	{"minutes", 1 << 11, time.Minute, "m min mins minute minutes"},
	{"seconds", 1 << 12, time.Second, "s sec secs second seconds"},
}

var (
	finerThanMicros = regexp.MustCompile(`\.\d{6}\d*[1-9]`)
	// leadingMinusOnly matches text in which IntervalStyle decides whether the sign covers the later numbers too.
	leadingMinusOnly = regexp.MustCompile(`^\s*-\d\S*( +[^-+\s]\S*)*? +\d\S*( +[^-+\s]\S*)*\s*$`)
	wholeAmount      = regexp.MustCompile(`([-+]?\d+) *([a-zA-Z]+) *`)
	wholeClock       = regexp.MustCompile(`([-+]?\d+):(\d\d):(\d\d)$`)
)

func (t *Type) appendInterval(dst []byte, given value.Value, s *schema.Schema) ([]byte, error) {
	last := t.lastField()
	if field := intervalFields[last]; s.Logical() == schema.LogicalDuration && given.IsNumber() && field.name != "seconds" {
		if each := int64(field.length / s.Unit()); given.Int()%each == 0 {
			return fmt.Appendf(dst, "%d %s", given.Int()/each, field.name), nil
		}
	}
	v, err := s.Interpret(given)
	switch {
	case err != nil:
		return dst, err
	case v.IsNumber():
		return dst, errNoUnit
	case v.Kind() != value.KindString && v.Kind() != value.KindTimeOfDay:
		return dst, t.mismatch(v, s)
	}
	start := len(dst)
	if dst, err = appendUsual(dst, v); err != nil {
		return dst, err
	}
	text := string(dst[start:])
	switch bare, notBare := strconv.ParseFloat(strings.TrimSpace(text), 64); {
	case notBare == nil && bare != 0 && !v.IsInfiniteTime():
		err = errNoUnit
	case t.Maker != User && finerThanMicros.MatchString(text):
		err = errNanos
	case leadingMinusOnly.MatchString(text):
		err = errors.New("the interval's sign could cover its first number or all of them; give each number a sign")
	case last < len(intervalFields)-1 && !endsWithField(text, last):
		err = fmt.Errorf("the column keeps only whole %s, and would cut the rest off; give it the type interval", intervalFields[last].name)
	}
	return dst, err
}

// lastField returns the place in intervalFields of the shortest unit that the type keeps.
func (t *Type) lastField() int {
	last := len(intervalFields) - 1
	for last > 0 && t.modifier>>16&intervalFields[last].bit == 0 {
		last--
	}
	return last
}

// endsWithField reports whether an interval is sure to have nothing shorter than one of intervalFields.
func endsWithField(text string, last int) bool {
	if days, isISO := strings.CutPrefix(text, "P"); isISO {
		days, hours, _ := strings.Cut(days, "T")
		text = strings.NewReplacer("Y", "y", "W", "w", "D", "d").Replace(days) + strings.ToLower(hours)
	} else {
		text = wholeClock.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "${1}h${2}m${3}s")
	}
	for _, amount := range wholeAmount.FindAllStringSubmatch(text, -1) {
		kept := slices.ContainsFunc(intervalFields[:last+1], func(f intervalField) bool { return slices.Contains(strings.Fields(f.words), amount[2]) })
		if !kept && strings.Trim(amount[1], "+-0") != "" {
			return false
		}
	}
	return wholeAmount.ReplaceAllString(text, "") == ""
}
