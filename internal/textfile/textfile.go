// Package textfile reads small text files in the encodings that editors save.
package textfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// EncodingError says where a file stops being valid text.
type EncodingError struct {
	// Line and Column count from 1, in characters.
	Line, Column int
	encoding     string
}

func (e *EncodingError) Error() string {
	return fmt.Sprintf("the text is not valid %s; save the file as UTF-8", e.encoding)
}

// Decode returns data as UTF-8 with no byte order mark. It takes UTF-8 and
// UTF-16; without a mark, UTF-16 must start with an ASCII character.
// Bad bytes are never replaced: they give an *EncodingError.
func Decode(data []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		return decodeUTF16(data[2:], binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return decodeUTF16(data[2:], binary.BigEndian)
	case len(data) >= 2 && data[0] != 0 && data[1] == 0:
		return decodeUTF16(data, binary.LittleEndian)
	case len(data) >= 2 && data[0] == 0 && data[1] != 0:
		return decodeUTF16(data, binary.BigEndian)
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	for i := 0; i < len(data); {
		r, size := utf8.DecodeRune(data[i:])
		if r == utf8.RuneError && size == 1 {
			return nil, invalidAfter(data[:i], "UTF-8")
		}
		i += size
	}
	return data, nil
}

// decodeUTF16 does without x/text, whose decoder turns bad input into U+FFFD and reports nothing.
func decodeUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(data)/2)
	for len(data) >= 2 {
		r, size := rune(order.Uint16(data)), 2
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				break
			}
			if r, size = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))), 4; r == utf8.RuneError {
				break
			}
		}
		text, data = utf8.AppendRune(text, r), data[size:]
	}
	if len(data) > 0 {
		return nil, invalidAfter(text, "UTF-16")
	}
	return text, nil
}

func invalidAfter(valid []byte, encoding string) error {
	line, column := End(valid)
	return &EncodingError{line, column, encoding}
}

// End returns the line and column of the character that would follow text.
func End(text []byte) (line, column int) {
	lastLine := text[bytes.LastIndexByte(text, '\n')+1:]
	return bytes.Count(text, []byte("\n")) + 1, utf8.RuneCount(lastLine) + 1
}
