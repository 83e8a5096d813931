package nametemplate

import "regexp"

var yearAndPeriod = regexp.MustCompile(`(?i)(^|\D)20\d\d[-_./]?((0[1-9]|1[0-2])(\d\d){0,2}|w\d\d?|q[1-4])(\D|$)`)

// Dated reports whether records have put a month, a week, a quarter or a finer time into one of t's names,
// as in logs-2026.05.04. Such a target is meant to be removed one day. A date in t's own text rules that out.
func (t Template) Dated(name string) bool {
	return yearAndPeriod.MatchString(name) && !yearAndPeriod.MatchString(t.Sample())
}
