package engine

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// Goal is a position as the user wrote it. Each source says which forms it takes.
type Goal string

// The goals that every source knows.
const (
	Earliest Goal = "earliest"
	Latest   Goal = "latest"
)

// Time reads an RFC 3339 time.
func (t Goal) Time() (at time.Time, ok bool) {
	at, err := time.Parse(time.RFC3339, string(t))
	return at, err == nil
}

// Relative reports whether t starts with a sign.
func (t Goal) Relative() bool { return t != "" && (t[0] == '+' || t[0] == '-') }

// Number reads a number, which counts from current if it has a sign. The result may be negative.
func (t Goal) Number(current int64) (n int64, ok bool) {
	n, err := strconv.ParseInt(string(t), 10, 64)
	switch {
	case err != nil:
		return 0, false
	case !t.Relative():
		return n, true
	default:
		return current + n, n <= math.MaxInt64-current
	}
}

// Unknown returns the error for a goal that is in none of a source's forms.
func (t Goal) Unknown(forms string) error {
	return fmt.Errorf("%q is no position of this source; write %s", string(t), forms)
}
