package config

import (
	"strings"
	"testing"
)

var interpolations = map[string]string{
	"a${N}b${N}":               "a7b7",
	"${EMPTY}":                 "",
	"${N:-8}":                  "7",
	"${EMPTY:-8}":              "8",
	"${UNSET:-}":               "",
	"${UNSET:-http://h:1/a:-}": "http://h:1/a:-",
	"${UNSET:-{{table}}}x":     "{{table}}x",
	"${UNSET:-${N}}":           "7",
	"${N:-${UNSET}}":           "7",
	"${NESTED}":                "${SECRET}",
	"${file:${NAME}}":          "hunter2",
	"$${N}":                    "${N}",
	"$N pa$$word $ {N} }$":     "$N pa$$word $ {N} }$",
}

func TestInterpolation(t *testing.T) {
	for text, want := range interpolations {
		in := interpolation{env: testEnv}
		if got := in.fill(text, 0); got != want || len(in.faults) > 0 {
			t.Errorf("%q: got %q, faults %q; want %q", text, got, in.faults, want)
		}
	}
}

func FuzzInterpolation(f *testing.F) {
	for text := range interpolations {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		in := interpolation{env: testEnv}
		if got := in.fill(strings.ReplaceAll(text, "${", "$${"), 0); got != text || len(in.faults) > 0 {
			t.Errorf("escaped %q came back as %q, faults %q", text, got, in.faults)
		}
		in.fill(text, 0)
		if faults := strings.Join(in.faults, "\n"); strings.Contains(faults, "hunter2") && !strings.Contains(text, "hunter2") {
			t.Errorf("%q shows a secret: %s", text, faults)
		}
	})
}
