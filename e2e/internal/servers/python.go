//go:build unix

package servers

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Python installs, if need be, a virtual environment with packages from PyPI,
// each named as "name==version", and returns the path of its interpreter.
func Python(ctx context.Context, packages ...string) (string, error) {
	names := strings.Join(packages, " ")
	digest := sha256.Sum256([]byte(names))
	interpreter := filepath.Join("bin", "python")
	dir, err := Install(ctx, fmt.Sprintf("python-%x", digest[:6]), func(dir string) error {
		python, err := exec.LookPath("python3")
		if err != nil {
			return fmt.Errorf("%s is left out: it %w without Python; put python3 on the PATH and run again", names, ErrNotInstallable)
		}
		if err := runTool(exec.CommandContext(ctx, python, "-m", "venv", dir)); err != nil {
			return err
		}
		pip := []string{"-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check"}
		return runTool(exec.CommandContext(ctx, filepath.Join(dir, interpreter), append(pip, packages...)...))
	})
	return filepath.Join(dir, interpreter), err
}
