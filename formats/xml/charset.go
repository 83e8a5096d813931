package xml

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const byteOrderMark = "\ufeff"

var (
	errBadUTF16 = errors.New("the message starts as UTF-16 but is not valid in it")
	errNotUTF8  = errors.New("the message is not UTF-8; name its encoding in the XML declaration")
)

var declaredEncoding = regexp.MustCompile(`^<\?xml\s[^>]*?\bencoding\s*=\s*["']([^"'>]*)`)

var singleByte = map[string]*charmap.Charmap{
	"iso-8859-1":   charmap.ISO8859_1,
	"iso-8859-15":  charmap.ISO8859_15,
	"windows-1252": charmap.Windows1252,
}

// toUTF8 returns a document as UTF-8 with no byte order mark.
func toUTF8(message string) (string, error) {
	switch {
	case strings.HasPrefix(message, "\xff\xfe"):
		return fromUTF16(message[2:], unicode.LittleEndian)
	case strings.HasPrefix(message, "\xfe\xff"):
		return fromUTF16(message[2:], unicode.BigEndian)
	}
	name := "utf-8"
	if match := declaredEncoding.FindStringSubmatch(message); match != nil {
		name = match[1]
	}
	switch lower := strings.ToLower(name); {
	// A declaration that could be read byte by byte is not in UTF-16, whatever it says: the text was recoded since.
	case lower == "utf-8", lower == "us-ascii", lower == "utf-16":
		if !utf8.ValidString(message) {
			return "", errNotUTF8
		}
		return strings.TrimPrefix(message, byteOrderMark), nil
	case singleByte[lower] != nil:
		text, err := singleByte[lower].NewDecoder().String(message)
		if err != nil || strings.ContainsRune(text, utf8.RuneError) {
			return "", fmt.Errorf("the message holds a byte that its encoding %q lacks", name)
		}
		return text, nil
	default:
		return "", fmt.Errorf("the encoding %.40q is not supported; send UTF-8, UTF-16, ISO-8859-1, ISO-8859-15 or windows-1252", name)
	}
}

func fromUTF16(body string, order unicode.Endianness) (string, error) {
	codec := unicode.UTF16(order, unicode.IgnoreBOM)
	text, err := codec.NewDecoder().String(body)
	if err != nil {
		return "", errBadUTF16
	}
	// The decoder replaces what it cannot read, which shows on the way back.
	if again, err := codec.NewEncoder().String(text); err != nil || again != body {
		return "", errBadUTF16
	}
	return text, nil
}
