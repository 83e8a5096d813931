//go:build e2e

package e2e

import (
	"errors"
	"os"
	"testing"

	"streamctl/e2e/internal/servers"
)

// requireStarted takes the error of starting a server. One that cannot be
// installed here skips the test, except in CI, where nothing may be left out.
func requireStarted(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, servers.ErrNotInstallable) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
