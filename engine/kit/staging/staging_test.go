package staging

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

func FuzzReader(f *testing.F) {
	const largest = 1 << 10
	f.Add(AppendEntry(AppendEntry(nil, []byte("first")), nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := NewReader(bytes.NewReader(data), largest)
		for read := 0; ; {
			entry, err := r.Next()
			if errors.Is(err, io.EOF) && read == 0 && len(data) > 0 {
				t.Fatal("a damaged segment was taken for an empty one")
			}
			if err != nil {
				return
			}
			if read += 1 + len(entry); len(entry) > largest || read > len(data) {
				t.Fatalf("%d bytes gave %d, the last %d in one entry", len(data), read, len(entry))
			}
		}
	})
}
