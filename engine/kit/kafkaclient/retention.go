package kafkaclient

import (
	"math"
	"strconv"
	"time"
)

// TombstoneLife returns how long a compacted topic keeps a tombstone at least. It is the brokers' default if the topic is Hidden.
func (t *Topic) TombstoneLife() time.Duration {
	millis, err := strconv.ParseInt(t.settings["delete.retention.ms"], 10, 64)
	if err != nil {
		return 24 * time.Hour
	}
	return time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
