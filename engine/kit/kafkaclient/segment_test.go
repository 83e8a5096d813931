package kafkaclient

import (
	"bytes"
	"io"
	"os"
	"reflect"
	"testing"

	"streamctl/engine/kit/staging"
)

func FuzzSegment(f *testing.F) {
	sample, err := os.ReadFile("testdata/segment-v1.bin")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		m, _, err := newSegmentDecoder(bytes.NewReader(data)).next()
		if err != nil {
			return
		}
		again := newSegmentDecoder(bytes.NewReader(staging.AppendEntry(nil, appendMessage(nil, m))))
		back, _, err := again.next()
		if _, _, end := again.next(); err != nil || end != io.EOF || !reflect.DeepEqual(back, m) { //nolint:errorlint // The end must be exactly io.EOF.
			t.Fatalf("%+v came back as %+v, %v", m, back, err)
		}
	})
}
