//go:build e2e

package e2e

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"streamctl/e2e/internal/servers"
)

// These servers are slow to start, so the tests share one of each, and keep apart by the names of their
// indices, topics and folders. A test that kills or reconfigures one starts its own.
// MongoDB and PostgreSQL start quickly, and so are not shared.
var (
	sharedSearch = share(servers.StartSearch, servers.SearchOptions{Flavor: servers.OpenSearch})
	sharedKafka  = share(servers.StartKafka, servers.KafkaOptions{Properties: map[string]string{
		"group.min.session.timeout.ms": "1000", "transaction.abort.timed.out.transaction.cleanup.interval.ms": "250",
	}})
	sharedS3 = share(startS3, servers.S3Options{})
)

// startS3 also sets the server's key in this process, and so in the jobs that it starts.
func startS3(ctx context.Context, options servers.S3Options) (*servers.S3, error) {
	s3, err := servers.StartS3(ctx, options)
	if err != nil {
		return nil, err
	}
	for _, variable := range s3.Env() {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return nil, errors.Join(err, s3.Stop())
		}
	}
	return s3, nil
}

// sharedStops has a function for each shared server, which stops it if it runs. No test may run meanwhile.
var sharedStops []func() error

// share returns a function that gives every test the same server, which it starts for the first.
func share[O any, S interface{ Stop() error }](start func(context.Context, O) (S, error), options O) func(testing.TB) S {
	var (
		mu      sync.Mutex
		started bool
		server  S
		err     error
	)
	sharedStops = append(sharedStops, func() error {
		running := started && err == nil
		if started = false; !running {
			return nil
		}
		return server.Stop()
	})
	return func(t testing.TB) S {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if !started {
			server, err = start(context.WithoutCancel(t.Context()), options)
			started = true
		}
		requireStarted(t, err)
		return server
	}
}

func stopShared() (err error) {
	for _, stop := range sharedStops {
		err = errors.Join(err, stop())
	}
	return err
}

// freeAddress returns one on which nothing listens, and which no other test is given.
func freeAddress(t testing.TB) *net.TCPAddr {
	port, err := servers.FreePort(t.Context())
	must(t, err)
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}
}
