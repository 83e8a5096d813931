package file

import (
	"errors"
	"strings"
	"testing"

	"streamctl/engine/value"
)

func TestVeryDeepJSONIsRefusedByTheLimitsName(t *testing.T) {
	if err := explainInvalid([]byte(strings.Repeat("[", 20000) + strings.Repeat("]", 20000))); !errors.Is(err, value.ErrTooDeep) {
		t.Errorf("got %v", err)
	}
}
