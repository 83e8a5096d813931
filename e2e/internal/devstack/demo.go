//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"streamctl/e2e/internal/servers"
)

const (
	exampleJob = "pipelines/oplog-to-es.yaml"
	// drainTimeout is how long streamctl has between its SIGINT and a SIGKILL.
	drainTimeout = time.Minute
)

const demoNote = `
%[1]s
Orders change about twice a second. Watch them arrive from another terminal:

  curl '%[2]s/shop.orders/_count?pretty'
  curl '%[2]s/shop.orders/_search?pretty&size=3&sort=updated_at:desc'
  curl '%[2]s/shop.orders/_search?pretty&size=3&q=status:shipped'

Ctrl-C stops everything and deletes the data.

`

// demo runs the example job against a stack of its own until ctx ends or streamctl exits.
func demo(ctx context.Context, streamctl string) (err error) {
	if _, err := exec.LookPath(streamctl); err != nil {
		return fmt.Errorf("%w; build streamctl first, or name its binary with -streamctl", err)
	}
	job, err := os.ReadFile(exampleJob)
	if err != nil {
		return fmt.Errorf("%w; run this from the root of the repository", err)
	}
	dir, err := newDataDir()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	// A job keeps its checkpoints and rejects beside its file, so the copy's go when dir does.
	jobCopy := filepath.Join(dir, filepath.Base(exampleJob))
	if err := os.WriteFile(jobCopy, job, 0o644); err != nil {
		return err
	}

	fmt.Println(defaultServices.startingNote())
	s, err := startStack(ctx, dir, defaultServices, ports{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	fmt.Printf(demoNote, s.addresses(), s.search.URL)

	ctx, stopTrading := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.shop.trade(ctx) })
	group.Go(func() error {
		defer stopTrading()
		return runJob(ctx, streamctl, jobCopy, s)
	})
	return group.Wait()
}

// runJob runs streamctl until it exits, and asks it to drain when ctx ends. A second SIGINT
// would abort the drain, so the only one comes from here: Spawn keeps the terminal's away.
func runJob(ctx context.Context, streamctl, job string, s *stack) error {
	cmd := exec.CommandContext(ctx, streamctl, "run", job)
	cmd.Env = append(os.Environ(), "MONGODB_URI="+s.mongo.URI, "ELASTICSEARCH_URL="+s.search.URL)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = drainTimeout
	wait, err := servers.Spawn(cmd)
	if err != nil {
		return err
	}
	// A clean exit after Cancel is reported as the context's error.
	if err := wait(); err != nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("%s: %w", streamctl, err)
	}
	return nil
}
