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
	if data == nil {
		return s, nil
	}
	if err := versioned.DecodeRange("state", data, 1, stateVersion, &s); err != nil || s.Version > 1 {
		return s, err
	}
	s.Log = data
	if c.Topic.IsFixed() {
		s.Topics = map[string]topicMark{c.Topic.String(): {}}
	}
	return s, nil
}

func (w *witness) encodeState(log []byte) ([]byte, error) {
	return json.Marshal(sinkState{stateVersion, log, w.snapshot()})
}
