package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// An example without cases makes the command fail.
func TestEveryExampleThatInitWritesPassesItsCases(t *testing.T) {
	dir := t.TempDir()
	streamctl := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "streamctl", args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return string(out)
	}
	streamctl("init")
	examples, err := filepath.Glob("../../pipelines/*.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatalf("examples: %q, %v", examples, err)
	}
	for _, example := range examples {
		if out := streamctl("test", "--crash", filepath.Join("pipelines", filepath.Base(example))); !strings.Contains(out, " crashes)") {
			t.Errorf("%s: %s", example, out)
		}
	}
}
