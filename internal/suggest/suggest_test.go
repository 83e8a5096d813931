package suggest

import "testing"

func TestNearest(t *testing.T) {
	choices := []string{"type", "uri", "urls", "max_wait", "max_bytes", "elasticsearch", "mongodb", "to"}
	for name, want := range map[string]string{
		"tpye": "type", "url": "uri", "rui": "uri", "URLs": "urls", "maxWait": "max_wait", "max-byte": "max_bytes",
		"elastic": "elasticsearch", "mongo": "mongodb", "kafka": "", "id": "", "x": "", "": "", "источник": "",
	} {
		if got := Nearest(name, choices); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
}
