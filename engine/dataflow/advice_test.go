package dataflow

import (
	"errors"
	"testing"

	"streamctl/engine"
	"streamctl/internal/vfs"
)

func TestTargetErrorsNameTheWaysForward(t *testing.T) {
	cause := errors.New("table t is not as it was")
	for way, fault := range map[string]error{"Put back what was there": engine.Lost(cause), "give this one its own name": engine.Taken(cause)} {
		target := newLedger()
		target.hook = func() error { return fault }
		err := run(t, eagerOptions(vfs.NewMemory()), 1, source("in", listOf("insert 1")), sink("out", target, "in"))
		wantError(t, err, "sink out: table t is not as it was. ", way, "checkpoint reset", "--accept-gap out")
	}
}
