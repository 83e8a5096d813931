package textfile

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestDecode(t *testing.T) {
	const want = "name: é\r\n😀 \uFFFD"
	for name, saved := range map[string]encoding.Encoding{
		"UTF-8":              unicode.UTF8,
		"UTF-8 with a mark":  unicode.UTF8BOM,
		"UTF-16LE with mark": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE with mark": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		data, err := saved.NewEncoder().Bytes([]byte(want))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := UTF8.Decode(string(data)); err != nil || got != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestBadBytesAreLocated(t *testing.T) {
	for data, want := range map[string]EncodingError{
		"a\né\xe9b":                     {2, 2, "UTF-8"},
		"\ufeffa\xe9":                   {1, 2, "Latin-1"},
		"a\x00\n\x00":                   {1, 2, "UTF-16 without a byte order mark"},
		"\x00a\x00\n":                   {1, 1, "UTF-16 without a byte order mark"},
		"\xff\xfe\x00\x00a\x00\x00\x00": {1, 1, "UTF-32"},
		"\xff\xfea\x00\n\x00b":          {2, 1, "UTF-16"},
		"\xff\xfe\x00\xdc\x00\xdc":      {1, 1, "UTF-16"},
		"\xff\xfea\x00\x00\xd8":         {1, 2, "UTF-16"},
		"\xff\xfe\x00\xd8a\x00":         {1, 1, "UTF-16"},
		"\xfe\xff\x00a\xdc\x00\x00\n":   {1, 2, "UTF-16"},
	} {
		_, err := UTF8.Decode(data)
		if got, ok := errors.AsType[*EncodingError](err); !ok || got.Line != want.Line || got.Column != want.Column || !strings.Contains(got.reason, want.reason) {
			t.Errorf("%q: got %#v, want %#v", data, err, want)
		}
	}
}
