//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"streamctl/e2e/internal/servers"
)

const (
	dataDirPrefix = "streamctl-devstack-"
	startingNote  = "Starting MongoDB and OpenSearch. The first run installs them, which can take a few minutes."
)

// ports says where the servers listen. Zero stands for any free port.
type ports struct {
	mongo  int
	search int
}

// A stack is the running servers and their sample data.
type stack struct {
	mongo  *servers.Mongo
	search *servers.Search
	shop   *shop
}

// newDataDir creates the folder for a stack's data. It is outside the repository and open to
// other users because, under root, OpenSearch runs as nobody.
func newDataDir() (string, error) {
	dir, err := os.MkdirTemp("", dataDirPrefix)
	if err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o711); err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	return dir, nil
}

// startStack starts the servers with their data under dir. After a failure none is left running.
func startStack(ctx context.Context, dir string, at ports) (*stack, error) {
	s := &stack{}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.mongo, err = servers.StartMongo(ctx, servers.MongoOptions{Shards: []int{3, 1}, OplogMB: 64, RouterPort: at.mongo, Dir: dir})
		if err != nil {
			return err
		}
		s.shop, err = openShop(ctx, s.mongo.Client)
		return err
	})
	group.Go(func() (err error) {
		s.search, err = servers.StartSearch(ctx, servers.SearchOptions{Port: at.search, Dir: dir})
		return err
	})
	err := group.Wait()
	if errors.Is(err, servers.ErrPortBusy) {
		err = fmt.Errorf("%w; stop the program that listens there, or try the demo, which picks free ports", err)
	}
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return s, nil
}

func (s *stack) stop() error {
	var errs []error
	if s.mongo != nil {
		errs = append(errs, s.mongo.Stop())
	}
	if s.search != nil {
		errs = append(errs, s.search.Stop())
	}
	return errors.Join(errs...)
}

// addresses describes the servers to the user.
func (s *stack) addresses() string {
	return fmt.Sprintf("  MongoDB     %s  (two shards; shop.orders and shop.customers)\n  OpenSearch  %s\n", s.mongo.URI, s.search.URL)
}
