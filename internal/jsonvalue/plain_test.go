package jsonvalue

import "testing"

func TestPlainPrefixFindsEveryByteInEveryPlace(t *testing.T) {
	for c := range 256 {
		for at := range 20 {
			text := []byte("a !#[]~\x7f0123456789ab")
			want := at
			if text[at] = byte(c); plain[c] {
				want = len(text)
			}
			if got := plainPrefix(string(text)); got != want {
				t.Fatalf("%q starts with %d plain bytes, not %d", text, want, got)
			}
		}
	}
}
