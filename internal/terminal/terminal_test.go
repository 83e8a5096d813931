package terminal

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestControlCodesAreShownAsText(t *testing.T) {
	for _, c := range []struct{ text, line, lines string }{
		{"plain é \ufffd", "plain é \ufffd", "plain é \ufffd"},
		{"\x1b[31mred", `\u001b[31mred`, `\u001b[31mred`},
		{"a\tb\r\nc", `a\tb\r\nc`, "a\tb\\r\nc"},
		{"\u009b2J\x9b\x7f\u202e", `\u009b2J\x9b\u007f\u202e`, `\u009b2J\x9b\u007f\u202e`},
	} {
		if line, lines := Text(c.text), Lines(c.text); line != c.line || lines != c.lines {
			t.Errorf("%q is shown as %q and %q, want %q and %q", c.text, line, lines, c.line, c.lines)
		}
	}
}

func TestAnErrorKeepsOnlyTheLineBreaksOfAJoin(t *testing.T) {
	forged := errors.New("bad value \x1b[2J\nFORGED")
	err := fmt.Errorf("file a\nb: %w; try\nagain", errors.Join(fmt.Errorf("first: %w", forged), errors.New("second")))
	const want = `file a\nb: first: bad value \u001b[2J\nFORGED` + "\n" + `second; try\nagain`
	if got := Error(err); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzText(f *testing.F) {
	f.Add("a\x1b]0;title\a\n\u0085\xff")
	f.Fuzz(func(t *testing.T, text string) {
		if shown := Text(text); !utf8.ValidString(shown) || strings.ContainsFunc(shown, acts) {
			t.Fatalf("%q is shown as %q", text, shown)
		}
		encoded, err := json.Marshal(text)
		var back string
		if err == nil {
			err = json.Unmarshal([]byte(Lines(string(encoded))), &back)
		}
		if err != nil || utf8.ValidString(text) && back != text {
			t.Fatalf("the JSON of %q gives %q, %v", text, back, err)
		}
	})
}
