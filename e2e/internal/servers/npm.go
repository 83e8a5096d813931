//go:build unix

package servers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const markLogicClientVersion = "3.7.1"

// MarkLogicClient installs MarkLogic's Node client if need be, and prepares a run of Node with
// args, in which require("marklogic") finds it.
func MarkLogicClient(ctx context.Context, args ...string) (*exec.Cmd, error) {
	node, nodeErr := exec.LookPath("node")
	npm, npmErr := exec.LookPath("npm")
	if nodeErr != nil || npmErr != nil {
		return nil, fmt.Errorf("MarkLogic's Node client is left out: it %w without Node.js; put node and npm on the PATH and run again", ErrNotInstallable)
	}
	prefix, err := Install(ctx, "marklogic-node-"+markLogicClientVersion, func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		return runTool(exec.CommandContext(ctx, npm, "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund",
			"--prefer-offline", "--save-exact", "marklogic@"+markLogicClientVersion))
	})
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, node, args...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(prefix, "node_modules"))
	return cmd, nil
}
