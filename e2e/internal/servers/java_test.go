//go:build unix && e2e

package servers

import "testing"

func TestEscapeProperty(t *testing.T) {
	got := escapeProperty("public\\.a=b é\n😀")
	if want := `public\u005c.a=b \u00e9\u000a\ud83d\ude00`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
