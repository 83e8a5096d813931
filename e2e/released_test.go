//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// releasedCommit is the last release. Users have stored their checkpoints and targets with it.
const releasedCommit = "64ec06934d7cabb8aafdb85161a7523c50865de7"

// released returns the binary of the last release. Unless STREAMCTL_RELEASED names one, it is built from the repository's history.
func released(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("STREAMCTL_RELEASED"); path != "" {
		return path
	}
	path, err := buildReleased()
	must(t, err)
	return path
}

var buildReleased = sync.OnceValues(func() (string, error) {
	dir := filepath.Dir(binary) // It is removed after the tests.
	archive, path := filepath.Join(dir, "released.tar"), filepath.Join(dir, "streamctl-released")
	if err := runTool("..", "git", "archive", "--prefix=released/", "--output", archive, releasedCommit); err != nil {
		return "", fmt.Errorf("the last release is not in this clone; run git fetch --unshallow, or set STREAMCTL_RELEASED to its binary: %w", err)
	}
	if err := runTool(dir, "tar", "-xf", archive); err != nil {
		return "", err
	}
	return path, buildBinary(filepath.Join(dir, "released"), path, false)
})
