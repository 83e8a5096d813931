package rows

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"streamctl/engine/value"
	"streamctl/engine/value/epoch"
	"streamctl/engine/value/jsonvalue"
)

// Style is one way to spell a time or a decimal as text. The zero Style is plain ISO 8601 with no zone, or the fewest digits.
type Style struct {
	// Count says that a time is a number in its column's unit.
	Count bool
	// A fraction has at least so many digits, and if grouped a multiple of three.
	digits  int
	grouped bool
	// zone is the text that ends a timestamp, and offset what it stands for.
	zone   string
	offset time.Duration
	// spaced says that a timestamp has a space in place of its T.
	spaced bool
}

// HasSpellings reports whether a column takes one value in several forms, whose texts differ. t may be nil.
func (t *Type) HasSpellings() bool { return t != nil && t.logical != "" }

// SpelledAs reports whether two columns read and write texts alike. Either may be nil.
func (t *Type) SpelledAs(other *Type) bool {
	if !t.HasSpellings() || !other.HasSpellings() {
		return t.HasSpellings() == other.HasSpellings()
	}
	return t.logical == other.logical && t.declared == other.declared
}

// CheckUnit fails if text is a bare count for a time whose unit nobody has declared.
func (t *Type) CheckUnit(text string) error {
	if n, isCount := parseCount(text); isCount && t.isTime() && !t.declared {
		return t.mismatch(value.Int64(n))
	}
	return nil
}

func parseCount(text string) (n int64, isCount bool) {
	if strings.LastIndexAny(text, "-:") > 0 {
		return 0, false // This spares ParseInt the making of an error.
	}
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil
}

// Respell returns the text in a style of the value that another text stands for in
// a column that HasSpellings. Texts that stand for no value of it stay as they are.
func (t *Type) Respell(text string, style Style) string {
	if t.logical == logicalDecimal {
		d, err := value.ParseDecimal(text)
		if err == nil && d.WholeDigits() <= maxPrecision && d.Shortest().Scale() <= maxPrecision {
			if d, err = d.Rescale(max(d.Shortest().Scale(), style.digits)); err == nil {
				return d.String()
			}
		}
		return text
	}
	n, known := parseCount(text)
	if !known {
		n, known = countOf(t, value.String(text))
	}
	switch c := clocks[t.logical]; {
	case !known || t.kind == Int && n != int64(int32(n)):
		return text
	case style.Count:
		return strconv.FormatInt(n, 10)
	case t.logical == logicalDate || c.ofDay:
		return string(jsonvalue.AppendTime(nil, timeOf(t, n)))
	default:
		return style.timestamp(epoch.Time(n, c.unit))
	}
}

func (s Style) timestamp(at time.Time) string {
	text, fraction, _ := strings.Cut(string(jsonvalue.AppendTime(nil, value.LocalTime(at.Add(s.offset)))), ".")
	if s.spaced {
		text = strings.Replace(text, "T", " ", 1)
	}
	for len(fraction) < s.digits || s.grouped && len(fraction)%3 != 0 {
		fraction += "0"
	}
	if fraction != "" {
		text += "."
	}
	return text + fraction + s.zone
}

var zoneAtEnd = regexp.MustCompile(`:\d\d(?:\.\d+)?(Z|[+-][\d:]+)$`)

// StyleOf returns the style that leaves most of some texts as they are. There is at least one text.
func (t *Type) StyleOf(texts []string) (best Style) {
	most := -1
	for _, style := range t.stylesLike(texts[0]) {
		kept := 0
		for _, text := range texts {
			if t.Respell(text, style) == text {
				kept++
			}
		}
		if kept > most {
			best, most = style, kept
		}
	}
	return best
}

// stylesLike lists the styles that a text may be in, the likeliest first.
func (t *Type) stylesLike(text string) []Style {
	if t.logical == logicalDecimal {
		_, fraction, _ := strings.Cut(text, ".")
		return []Style{{}, {digits: min(len(fraction), maxPrecision)}}
	}
	like := Style{spaced: strings.Contains(text, " ")}
	if found := zoneAtEnd.FindStringSubmatch(text); found != nil {
		if start, isMoment := moment(value.String("1970-01-01T00:00:00" + found[1])); isMoment {
			like.zone, like.offset = found[1], time.Unix(0, 0).Sub(start)
		}
	}
	with := func(digits int, grouped bool) Style {
		like.digits, like.grouped = digits, grouped
		return like
	}
	styles := []Style{with(0, false), with(3, true), with(0, true), with(6, true), with(9, true), {Count: true}}
	if like.zone == "Z" {
		styles[0], styles[1] = styles[1], styles[0] // MongoDB's dates always have milliseconds.
	}
	return styles
}
