package engine_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"streamctl/engine"
)

func TestSecretNeverPrints(t *testing.T) {
	config := struct{ Password engine.Secret }{"hunter2"}
	encoded, err := json.Marshal(config)
	if text := fmt.Sprintf("%v %+v %#v %s %q %s", config, config, config, config.Password, config.Password, encoded); err != nil || strings.Contains(text, "hunter2") {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestByteSize(t *testing.T) {
	const refused = -1
	for text, want := range map[string]engine.ByteSize{
		"12": 12, "5MB": 5e6, "5MiB": 5 << 20, "1.5 kb": 1500,
		"": refused, "MB": refused, "5M": refused, "-1": refused, "NaN": refused, "nan b": refused, "1e30": refused,
	} {
		got := engine.ByteSize(refused)
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == refused) {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
}
