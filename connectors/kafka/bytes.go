package kafka

import (
	"errors"
	"strings"
	"unsafe"

	"streamctl/engine/value"
)

// rawOf wraps fetched bytes without copying them: the library never reuses a buffer. Null becomes the missing value.
func rawOf(b []byte) value.Value {
	if b == nil {
		return value.Value{}
	}
	return value.Raw(unsafe.String(unsafe.SliceData(b), len(b)))
}

// bytesOf returns the bytes of s without copying them, for the library, which only reads them. It never returns nil.
func bytesOf(s string) []byte {
	if s == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(s), len(s))
}

func checkTopicName(name string) error {
	const longest = 249
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	if name == "" || name == "." || name == ".." || len(name) > longest || strings.ContainsFunc(name, illegal) {
		return errors.New("a topic's name has 1 to 249 of the characters a-z, A-Z, 0-9, dot, underscore and hyphen")
	}
	return nil
}
