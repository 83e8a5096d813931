//go:build e2e

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
)

// binary is streamctl, built with the race detector if the tests are.
var binary string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "streamctl-e2e")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	binary = filepath.Join(dir, "streamctl")
	if err := buildBinary("..", binary, race); err != nil {
		return err
	}
	return runRounds(m)
}

// runRounds does the work of the flag -count, with new shared servers for each round: the tests' names on them are fixed.
func runRounds(m *testing.M) error {
	const countFlag = "test.count"
	flag.Parse()
	rounds, err := strconv.Atoi(flag.Lookup(countFlag).Value.String())
	if err := errors.Join(err, flag.Set(countFlag, "1")); err != nil {
		return err
	}
	for range rounds {
		code := m.Run()
		if err := stopShared(); err != nil || code != 0 {
			return err
		}
	}
	return nil
}

func buildBinary(checkout, path string, race bool) error {
	linked := path + ".linked"
	if err := runTool(checkout, "go", "build", "-ldflags=-w", fmt.Sprintf("-race=%t", race), "-o", linked, "./cmd/streamctl"); err != nil {
		return err
	}
	// Linux keeps what the linker has just written in pages of 2 MiB, and counts nearly all of them as resident
	// in a process that runs it. A copy, as any installation makes, shows 30 MiB less.
	return runTool(checkout, "cp", linked, path)
}

func runTool(dir, program string, args ...string) error {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
