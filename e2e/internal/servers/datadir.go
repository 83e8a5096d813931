//go:build unix

package servers

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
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

func writeLines(dir, name string, lines ...string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o644)
}
