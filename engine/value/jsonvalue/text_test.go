package jsonvalue

import "testing"

func TestAppendPlainStopsAtEveryByteInEveryPlace(t *testing.T) {
	for c := range 256 {
		for at := range 20 {
			text := []byte("a !#[]~\x7f0123456789ab")
			want := at
			if text[at] = byte(c); c >= ' ' && c <= 0x7f && c != '"' && c != '\\' {
				want = len(text)
			}
			if got, end := appendPlain([]byte(">"), string(text), 0); end != want || string(got) != ">"+string(text[:want]) {
				t.Fatalf("%q starts with %d plain bytes, not %d: %q", text, want, end, got)
			}
		}
	}
}
