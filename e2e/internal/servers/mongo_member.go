//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// A Member is one mongod or mongos.
type Member struct {
	// Addr is the host and port. It stays the same across restarts.
	Addr string
	// Client talks to this member alone, and survives restarts. Under access control it logs in
	// to a mongos as Mongo.Root, and to a mongod as the cluster's internal user, which may do
	// anything and which even an arbiter knows.
	Client *mongo.Client
	// Role is the member's part in its replica set.
	Role Role

	name      string
	port      int
	program   string
	args      []string
	logPath   string
	directURI string
	proc      atomic.Pointer[process] // The latest run; nil before the first.
	frozen    atomic.Bool
}

// newMember prepares a server, on a free port if fixedPort is zero, and leaves it to m to stop.
func (m *Mongo) newMember(ctx context.Context, name, program string, fixedPort int, args ...string) (*Member, error) {
	port, err := pickPort(ctx, fixedPort)
	if err != nil {
		return nil, err
	}
	login, query := m.Root, url.Values{"directConnection": {"true"}}
	if m.opts.Auth && program == "mongod" {
		login = Credentials{Username: "__system", Password: m.clusterKey}
		query.Set("authSource", "local")
	}
	member := &Member{
		Addr:      address(port),
		name:      name,
		port:      port,
		program:   filepath.Join(m.binDir, program),
		args:      slices.Concat(m.commonArgs, []string{"--port", strconv.Itoa(port)}, args),
		logPath:   filepath.Join(m.dir, name+".log"),
		directURI: m.uri(login, query, address(port)),
	}
	m.members = append(m.members, member)
	return member, nil
}

// start returns once the server answers commands.
func (m *Member) start(ctx context.Context) error {
	proc, err := startProcess(m.name, m.logPath, exec.CommandContext(context.WithoutCancel(ctx), m.program, m.args...))
	if err != nil {
		return err
	}
	m.proc.Store(proc)
	m.frozen.Store(false)
	// A client that finds the port closed waits half a second before it tries again.
	if err := proc.await(ctx, "to listen", func(ctx context.Context) error { return dialPort(ctx, m.port) }); err != nil {
		return err
	}
	if m.Client == nil {
		if m.Client, err = mongo.Connect(options.Client().ApplyURI(m.directURI)); err != nil {
			return err
		}
	}
	return proc.await(ctx, "to answer", func(ctx context.Context) error { return m.Client.Ping(ctx, nil) })
}

// awaitReady waits for the member to finish its recovery or its initial sync.
func (m *Member) awaitReady(ctx context.Context) error {
	return m.proc.Load().await(ctx, "to be ready", func(ctx context.Context) error {
		state, err := m.hello(ctx)
		if err != nil || state.IsWritablePrimary || state.Secondary || state.ArbiterOnly {
			return err
		}
		return errors.New("not yet a primary, a secondary or an arbiter")
	})
}

// Freeze suspends the process. Its connections stay open and silent, as behind a cut cable.
func (m *Member) Freeze() error {
	m.frozen.Store(true)
	return m.proc.Load().signal(syscall.SIGSTOP)
}

// Thaw resumes a frozen process.
func (m *Member) Thaw() error {
	defer m.frozen.Store(false)
	return m.proc.Load().signal(syscall.SIGCONT)
}

// Kill ends the process, frozen or not, with SIGKILL and waits for it. The data stays.
func (m *Member) Kill() error { return m.proc.Load().kill() }

// Restart kills the member if it runs and starts it on the same port and data. It returns once
// the member serves again, which may be as a secondary: Shard.Primary waits for an election.
func (m *Member) Restart(ctx context.Context) error {
	if err := m.Kill(); err != nil {
		return err
	}
	if err := m.start(ctx); err != nil {
		return err
	}
	return m.awaitReady(ctx)
}

// awake reports whether the member can be expected to answer.
func (m *Member) awake() bool { return !m.frozen.Load() && m.proc.Load().running() }

type helloReply struct {
	IsWritablePrimary bool          `bson:"isWritablePrimary"`
	Secondary         bool          `bson:"secondary"`
	ArbiterOnly       bool          `bson:"arbiterOnly"`
	ElectionID        bson.ObjectID `bson:"electionId"`
}

func (m *Member) hello(ctx context.Context) (helloReply, error) {
	var reply helloReply
	err := m.Client.Database("admin").RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&reply)
	return reply, err
}

// run runs a command in the admin database.
func (m *Member) run(ctx context.Context, command bson.D) error {
	if err := m.Client.Database("admin").RunCommand(ctx, command).Err(); err != nil {
		return fmt.Errorf("%s on %s: %w", command[0].Key, m.name, err)
	}
	return nil
}

// setUp is run for a step of the start: it cannot hang, and its error includes the log.
func (m *Member) setUp(ctx context.Context, command bson.D) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	return m.proc.Load().withLog(ctx, m.run(ctx, command))
}

// createRoot creates a user with the role root, unless login is zero.
func (m *Member) createRoot(ctx context.Context, login Credentials) error {
	if login == (Credentials{}) {
		return nil
	}
	return m.setUp(ctx, bson.D{
		{Key: "createUser", Value: login.Username},
		{Key: "pwd", Value: login.Password},
		{Key: "roles", Value: bson.A{"root"}},
	})
}
