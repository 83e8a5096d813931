package address

import "testing"

func TestAddress(t *testing.T) {
	for text, want := range map[string][2]string{
		"9464":           {"127.0.0.1:9464", "http://127.0.0.1:9464"},
		":9464":          {"127.0.0.1:9464", "http://127.0.0.1:9464"},
		"0.0.0.0:9464":   {"0.0.0.0:9464", "http://127.0.0.1:9464"},
		"[::1]:80":       {"[::1]:80", "http://[::1]:80"},
		"http://job:80/": {"job:80", "http://job:80"},
		"job.example:80": {"job.example:80", "http://job.example:80"},
	} {
		var a Address
		if err := a.Set(text); err != nil || [2]string{a.String(), a.URL()} != want {
			t.Errorf("%s gives %s at %s (%v), want %s", text, a, a.URL(), err, want)
		}
	}
	for _, text := range []string{"localhost", "70000", "-1", "https://localhost:80", "http://80", "http://host:80/path", "user@host:80", "host:http", "::1", ":"} {
		if a := new(Address); a.Set(text) == nil {
			t.Errorf("%s is taken as %s", text, *a)
		}
	}
}
