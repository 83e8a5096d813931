package value

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	at := time.Date(2024, 2, 29, 5, 0, 0, 0, time.UTC)
	for text, want := range map[string]Value{
		"1970-01-03":                         Date(2),
		"-0001-12-31":                        Date(-719529),
		"+10000-01-01":                       Date(2932897),
		"2024-02-29T05:00":                   LocalTime(at),
		"2024-02-29 05:00:00.000000001000":   LocalTime(at.Add(1)),
		"2024-02-29T05:00:00Z":               Instant(at),
		"2024-02-29T10:00:00+05":             Instant(at),
		"2024-02-29T00:29:30.5-04:30:30":     Instant(at.Add(time.Second / 2)),
		"-838:59:59.5":                       TimeOfDay(-839*time.Hour + time.Second/2),
		"24:00:00":                           TimeOfDay(24 * time.Hour),
		"2023-02-29":                         {},
		"01.02.2024":                         {},
		"24-02-01":                           {},
		"2024-02-29T24:00:00":                {},
		"2024-02-29T05:00:00.0000000001":     {},
		"2024-02-29T05:00:00Z and then some": {},
		"+9999999-01-01":                     {},
		"9999999:00:00":                      {},
		"10:00:00Z":                          {},
		"":                                   {},
	} {
		if got, ok := ParseTime(text); ok == want.Missing() || ok && got != want {
			t.Errorf("%q gives %v, %t", text, got, ok)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for _, seed := range []string{"2024-02-29T10:00:00.123+05:30", "0001-01-01T00:00:00Z", "-838:59:59", "+10000-01-01"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := ParseTime(text)
		if want, err := time.Parse(time.RFC3339Nano, text); ok && err == nil && got != Instant(want) {
			t.Fatalf("%q gives %v, want %v", text, got.Time(), want)
		}
	})
}
