package kafkaclient

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestFetchesFollowTheMessages(t *testing.T) {
	var s fetchSizer
	for _, c := range []struct {
		what        string
		batch       kgo.FetchBatchMetrics
		least, most int32
	}{
		{"large, uncompressed", kgo.FetchBatchMetrics{NumRecords: 10, CompressedBytes: 1e6, UncompressedBytes: 1e6}, largestFetch, largestFetch},
		{"tiny", kgo.FetchBatchMetrics{NumRecords: 10_000, CompressedBytes: 1e5, UncompressedBytes: 3e5}, 150_000, 165_000},
		{"compressed a thousandfold", kgo.FetchBatchMetrics{NumRecords: 10, CompressedBytes: 1e3, UncompressedBytes: 1e6}, smallestFetch, smallestFetch},
	} {
		var size int32
		for range 50 {
			size = s.note(c.batch)
		}
		if size < c.least || size > c.most {
			t.Errorf("%s messages give fetches of %d bytes, want %d to %d", c.what, size, c.least, c.most)
		}
	}
}
