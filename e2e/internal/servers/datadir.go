//go:build unix

package servers

import (
	"cmp"
	"os"
	"path/filepath"
)

// newDataDir creates a server's folder in parent, or else in the system's temporary folder,
// and returns its absolute path.
func newDataDir(parent, server string) (string, error) {
	parent, err := filepath.Abs(cmp.Or(parent, os.TempDir()))
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "streamctl-"+server+"-")
}
