//go:build unix && e2e

package servers

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"streamctl/internal/testkit"
)

var must = testkit.Must

func skipIfNotInstallable(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstallable) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
}

func TestInterruptedInstallIsRedoneOnce(t *testing.T) {
	t.Setenv(cacheVariable, t.TempDir())
	interrupted := errors.New("interrupted")
	_, err := Install(t.Context(), "server", func(dir string) error {
		return errors.Join(os.Mkdir(dir, 0o755), interrupted)
	})
	if !errors.Is(err, interrupted) {
		t.Fatalf("first install: got %v, want %v", err, interrupted)
	}

	var fills atomic.Int32
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			_, err := Install(t.Context(), "server", func(dir string) error {
				fills.Add(1)
				return os.Mkdir(dir, 0o755) // Fails if the first attempt's folder is still there.
			})
			return err
		})
	}
	must(t, group.Wait())
	if got := fills.Load(); got != 1 {
		t.Errorf("installed %d times, want once", got)
	}
}

func TestMissingToolIsNamed(t *testing.T) {
	t.Setenv(cacheVariable, t.TempDir())
	t.Setenv("PATH", t.TempDir())
	_, mongoErr := StartMongo(t.Context(), MongoOptions{})
	_, searchErr := StartSearch(t.Context(), SearchOptions{Flavor: Elasticsearch8})
	for tool, err := range map[string]error{"micromamba": mongoErr, "mvn": searchErr} {
		if !errors.Is(err, ErrNotInstallable) || !strings.Contains(err.Error(), tool) {
			t.Errorf("got %v, want ErrNotInstallable that names %s", err, tool)
		}
	}
}

func TestBusyPortIsRefused(t *testing.T) {
	port, err := FreePort(t.Context())
	must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address(port))
	must(t, err)
	if _, err := pickPort(t.Context(), port); !errors.Is(err, ErrPortBusy) {
		t.Errorf("got %v, want ErrPortBusy", err)
	}
	must(t, listener.Close())
}

func TestFailedStartShowsLogAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	_, err := StartMongo(t.Context(), MongoOptions{Dir: dir, MongodArgs: []string{"--no-such-option"}})
	skipIfNotInstallable(t, err)
	if err == nil || !strings.Contains(err.Error(), "no-such-option") {
		t.Errorf("got %v, want mongod's complaint about the option", err)
	}
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	if len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestReplicaSetFailsOver(t *testing.T) {
	ctx := t.Context()
	startCtx, cancel := context.WithCancel(ctx)
	m, err := StartMongo(startCtx, MongoOptions{ReplicaSet: 3, Auth: true, TLS: true})
	cancel() // The servers must outlive it.
	skipIfNotInstallable(t, err)
	must(t, err)
	t.Cleanup(func() { must(t, m.Stop()) })

	set := m.Shards[0]
	newPrimary := func(old *Member) *Member {
		t.Helper()
		primary, err := set.Primary(ctx)
		must(t, err)
		if primary == old {
			t.Fatalf("%s is still the primary", old.Addr)
		}
		return primary
	}
	must(t, set.StepDown(ctx))
	second := newPrimary(set.Members[0])
	must(t, second.Freeze())
	newPrimary(second)
	must(t, second.Restart(ctx))
	_, err = m.Client.Database("test").Collection("docs").InsertOne(ctx, bson.M{"_id": 1})
	must(t, err)
}
