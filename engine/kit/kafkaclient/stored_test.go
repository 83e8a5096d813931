package kafkaclient

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"streamctl/internal/testkit"
)

func TestStoredSamplesKeepEveryMember(t *testing.T) {
	for name, into := range map[string]any{"testdata/state-v1-apart.json": new(state), "testdata/marker-v1-signed.json": new(marker)} {
		sample, err := os.ReadFile(name)
		testkit.Must(t, err)
		testkit.Must(t, json.Unmarshal(sample, into))
		if again, err := json.Marshal(into); err != nil || !bytes.Equal(again, bytes.TrimSpace(sample)) {
			t.Errorf("%s came back as %s, %v", name, again, err)
		}
	}
}
