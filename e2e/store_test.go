//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestSecondProcessOnOneStore(t *testing.T) {
	t.Parallel()
	j := newJob(t, `
sources:
  orders: {type: generate, count: 1000, rate: 1}
sinks:
  archive: {type: file, inputs: [orders], path: out.jsonl}
`)
	first := j.start()
	second := j.wantFailure("is in use by another process", "checkpoint.store")
	if lines := strings.Count(second.stderr.String(), "\n"); lines != 1 {
		t.Errorf("there are %d messages, want one", lines)
	}
	first.kill()
	j.start().drain() // The lock ended with its process.
}
