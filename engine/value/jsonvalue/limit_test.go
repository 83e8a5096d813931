package jsonvalue

import (
	"errors"
	"strings"
	"testing"

	"streamctl/engine/value"
)

func TestAnArrayMayNotOutgrowTheLimit(t *testing.T) {
	if _, err := new(Parser).Parse("[" + strings.Repeat("1,", 9<<20) + "1]"); !errors.Is(err, value.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
