package kafka

import (
	"encoding/json"

	"streamctl/checkpoint/versioned"
)

const stateVersion = 2

// sinkState is what a checkpoint holds of the sink. Format 1 is that of Log alone.
type sinkState struct {
	Version int `json:"version"`
	// Log is the state of exactly-once delivery.
	Log    json.RawMessage      `json:"log,omitempty"`
	Topics map[string]topicMark `json:"topics,omitempty"`
}

func (c *sinkConfig) decodeState(data []byte) (s sinkState, err error) {
	switch {
	case data == nil:
	case versioned.Decode("state", data, 1, &s) != nil:
		err = versioned.Decode("state", data, stateVersion, &s)
	case c.Topic.IsFixed():
		s.Log, s.Topics = data, map[string]topicMark{c.Topic.String(): {}}
	default:
		s.Log = data
	}
	return s, err
}

func (w *witness) encodeState(log []byte) ([]byte, error) {
	return json.Marshal(sinkState{stateVersion, log, w.snapshot()})
}
