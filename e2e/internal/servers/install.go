//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
)

// ErrNotInstallable means that a server is missing and so is the tool that would install it.
// The error that wraps it names both.
var ErrNotInstallable = errors.New("cannot be installed")

const (
	cacheVariable = "STREAMCTL_SERVERS"
	// rootCache replaces root's own cache folder, which the servers that run as nobody cannot enter.
	rootCache = "/var/tmp/streamctl-servers"
	// completeMarker is written last, so that an interrupted install counts as missing.
	// Installing elsewhere and renaming would not do: conda writes the prefix into its files.
	completeMarker = ".install-complete"
)

// cacheDir creates the folder that holds the installs and returns its absolute path.
func cacheDir() (string, error) {
	dir := os.Getenv(cacheVariable)
	switch {
	case dir != "":
	case os.Geteuid() == 0:
		return rootCache, claimForRoot(rootCache)
	default:
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set %s to a folder for the servers", err, cacheVariable)
		}
		dir = filepath.Join(base, "streamctl", "servers")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

// claimForRoot creates dir, and refuses one that another user could have filled with programs.
func claimForRoot(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || stat.Uid != 0 || !info.IsDir() || info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s must be a folder that only root can write; delete it or set %s", dir, cacheVariable)
	}
	return nil
}

// Install returns the cache's folder called name. If that is missing it calls fill to
// create it, while other goroutines and processes that want the same folder wait.
func Install(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	return dir, alone(ctx, dir+".lock", func() error {
		marker := filepath.Join(dir, completeMarker)
		if _, err := os.Stat(marker); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		return os.WriteFile(marker, nil, 0o644)
	})
}

// alone calls work while it holds the lock at path.
func alone(ctx context.Context, path string, work func() error) error {
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	return errors.Join(work(), lock.Unlock())
}

// condaCreate installs spec, such as "mongodb=8.0", from conda-forge into a new prefix.
// server is what the user goes without if there is no tool to do so.
func condaCreate(ctx context.Context, server, spec, prefix string) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if tool, err := exec.LookPath(name); err == nil {
			// Two installs that need one package, such as Java, would unpack it into the same folder at once, and fail.
			return alone(ctx, filepath.Join(filepath.Dir(prefix), "conda.lock"), func() error {
				return runTool(exec.CommandContext(ctx, tool, "create", "--yes", "--quiet",
					"--prefix", prefix, "--override-channels", "--channel", "conda-forge", spec))
			})
		}
	}
	return fmt.Errorf("%s is left out: it %w without micromamba, mamba or conda; put one of them on the PATH and run again",
		server, ErrNotInstallable)
}

// runTool runs cmd to its end. A failure includes what it printed last.
func runTool(cmd *exec.Cmd) error {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.Cancel = func() error { return signalGroup(cmd.Process, syscall.SIGKILL) }
	wait, err := Spawn(cmd)
	if err != nil {
		return err
	}
	if err := wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, tail(output.String()))
	}
	return nil
}
