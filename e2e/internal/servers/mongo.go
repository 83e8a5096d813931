//go:build unix

package servers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"
)

const (
	mongoVersionVariable = "STREAMCTL_MONGODB_VERSION"
	defaultMongoVersion  = "8.0"
	defaultOplogMB       = 200
)

var versionPattern = regexp.MustCompile(`^\d+(\.\d+)*$`)

// MongoOptions describes a deployment. The zero value is a standalone server.
type MongoOptions struct {
	// Version is a release on conda-forge, such as "7.0" or "8.3". If it is empty,
	// STREAMCTL_MONGODB_VERSION decides, and without that it is 8.0.
	Version string
	// Shards asks for a sharded cluster and gives each shard's number of members.
	Shards []int
	// ReplicaSet asks for a plain replica set of this many members. It excludes Shards.
	ReplicaSet int
	// Roles makes members hidden or arbiters, also in shards added later. The first member of
	// a set starts as its primary and so can be neither.
	Roles map[MemberIndex]Role
	// OplogMB is the size of each oplog, the config server's aside. The default is 200.
	OplogMB int
	// MongodArgs go to every mongod but the config server.
	MongodArgs []string
	// ConfigServerArgs go to the config server of a sharded cluster.
	ConfigServerArgs []string
	// Auth turns on access control and creates the users Mongo.Root and Mongo.ShardRoot.
	Auth bool
	// TLS makes every server require TLS. Clients need no certificate.
	TLS bool
	// RouterPort fixes the port of a sharded cluster's mongos. The default is a free one.
	RouterPort int
	// Dir is where the folder for data and logs is created. The default is os.TempDir.
	Dir string
}

func (o MongoOptions) validate() error {
	switch {
	case !versionPattern.MatchString(o.Version):
		return fmt.Errorf("version %q is not a number such as %s", o.Version, defaultMongoVersion)
	case len(o.Shards) > 0 && o.ReplicaSet != 0:
		return errors.New("options Shards and ReplicaSet exclude each other")
	case len(o.Shards) == 0 && o.RouterPort != 0:
		return errors.New("option RouterPort needs Shards")
	}
	for at, role := range o.Roles {
		if at.Member == 0 && role != Electable {
			return fmt.Errorf("member 0 of shard %d starts as the primary, so it must be electable", at.Shard)
		}
	}
	return nil
}

// Mongo is a running deployment with test commands, and so failpoints, enabled.
// AddShard and Stop must not overlap with other uses of it.
type Mongo struct {
	// URI reaches the router, the replica set or the standalone server. It includes Root and
	// CAFile, where there are such.
	URI string
	// Client is connected to URI.
	Client *mongo.Client
	// Shards holds the data-bearing sets. A plain replica set is the only element, and so is a
	// standalone server, as a nameless set of one.
	Shards []*Shard
	// Router is the mongos of a sharded cluster, and otherwise nil.
	Router *Member
	// Root can log in at URI. In a sharded cluster it cannot log in to a shard.
	Root Credentials
	// ShardRoot is local to each shard of a sharded cluster, and unknown to the router.
	ShardRoot Credentials
	// CAFile is the PEM file of the authority that signed the servers' certificate.
	CAFile string

	opts       MongoOptions
	binDir     string
	dir        string
	commonArgs []string  // For both mongod and mongos.
	clusterKey string    // The key file's content, which is the password of the user __system.
	members    []*Member // Every server, with the router and the config server.
}

// StartMongo installs MongoDB if need be and returns once every member is ready.
// After a failure nothing is left running.
func StartMongo(ctx context.Context, opts MongoOptions) (*Mongo, error) {
	opts.Version = cmp.Or(opts.Version, os.Getenv(mongoVersionVariable), defaultMongoVersion)
	m := &Mongo{opts: opts}
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start MongoDB: %w", err), m.Stop())
	}
	return m, nil
}

func (m *Mongo) start(ctx context.Context) error {
	if err := m.opts.validate(); err != nil {
		return err
	}
	version := m.opts.Version
	prefix, err := Install(ctx, "mongodb-"+version, func(dir string) error {
		return condaCreate(ctx, "MongoDB "+version, "mongodb="+version, dir)
	})
	if err != nil {
		return err
	}
	m.binDir = filepath.Join(prefix, "bin")
	if m.dir, err = newDataDir(m.opts.Dir, "mongodb"); err != nil {
		return err
	}
	if err := m.configure(); err != nil {
		return err
	}
	if m.sharded() {
		err = m.startCluster(ctx)
	} else {
		err = m.startUnsharded(ctx)
	}
	if err != nil {
		return err
	}
	if m.Client, err = mongo.Connect(options.Client().ApplyURI(m.URI)); err != nil {
		return err
	}
	return m.Client.Ping(ctx, nil)
}

func (m *Mongo) sharded() bool { return len(m.opts.Shards) > 0 }

// configure sets the arguments that all servers share, and writes the files that they name.
func (m *Mongo) configure() error {
	m.commonArgs = []string{
		"--bind_ip", loopback, "--nounixsocket",
		"--setParameter", "enableTestCommands=1",
		"--setParameter", "diagnosticDataCollectionEnabled=false",
	}
	if m.opts.TLS {
		certs, err := writeCerts(m.dir)
		if err != nil {
			return err
		}
		m.CAFile = certs.ca
		m.commonArgs = append(m.commonArgs, "--tlsMode", "requireTLS", "--tlsCAFile", certs.ca,
			"--tlsCertificateKeyFile", certs.certAndKey, "--tlsAllowConnectionsWithoutCertificates")
	}
	if !m.opts.Auth {
		return nil
	}
	m.Root = newCredentials("root")
	if m.sharded() {
		m.ShardRoot = newCredentials("shard-root")
	}
	m.clusterKey = rand.Text()
	keyFile := filepath.Join(m.dir, "keyfile")
	m.commonArgs = append(m.commonArgs, "--keyFile", keyFile)
	return os.WriteFile(keyFile, []byte(m.clusterKey), 0o600)
}

func (m *Mongo) startUnsharded(ctx context.Context) error {
	name := "rs"
	if m.opts.ReplicaSet == 0 {
		name = ""
	}
	set, err := m.newDataSet(ctx, name, cmp.Or(m.opts.ReplicaSet, 1), m.Root)
	if err != nil {
		return err
	}
	m.Shards, m.URI = []*Shard{set}, set.URI
	if err := set.start(ctx); err != nil {
		return err
	}
	return set.Members[0].createRoot(ctx, m.Root)
}

func (m *Mongo) startCluster(ctx context.Context) error {
	config, err := m.newSet(ctx, "config", []Role{Electable}, Credentials{},
		append([]string{"--configsvr", "--oplogSize", strconv.Itoa(defaultOplogMB)}, m.opts.ConfigServerArgs...)...)
	if err != nil {
		return err
	}
	m.Router, err = m.newMember(ctx, "mongos", "mongos", m.opts.RouterPort, "--configdb", config.seedList())
	if err != nil {
		return err
	}
	m.URI = m.uri(m.Root, url.Values{}, m.Router.Addr)
	for _, members := range m.opts.Shards {
		shard, err := m.newShard(ctx, members)
		if err != nil {
			return err
		}
		m.Shards = append(m.Shards, shard)
	}

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := config.start(groupCtx); err != nil {
			return err
		}
		// The config server's users are the router's.
		if err := config.Members[0].createRoot(groupCtx, m.Root); err != nil {
			return err
		}
		return m.Router.start(groupCtx)
	})
	for _, shard := range m.Shards {
		group.Go(func() error { return shard.start(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, shard := range m.Shards {
		if err := m.join(ctx, shard); err != nil {
			return err
		}
	}
	return nil
}

// AddShard starts a shard, adds it to the cluster and appends it to Shards.
// After a failure Stop is still needed, and ends whatever did start.
func (m *Mongo) AddShard(ctx context.Context, members int) (*Shard, error) {
	if !m.sharded() {
		return nil, errors.New("add a shard: the deployment is not sharded")
	}
	shard, err := m.newShard(ctx, members)
	if err != nil {
		return nil, err
	}
	if err := shard.start(ctx); err != nil {
		return nil, err
	}
	if err := m.join(ctx, shard); err != nil {
		return nil, err
	}
	m.Shards = append(m.Shards, shard)
	return shard, nil
}

// join adds a running shard to the cluster.
func (m *Mongo) join(ctx context.Context, shard *Shard) error {
	if slices.ContainsFunc(shard.Members, func(member *Member) bool { return member.Role == Arbiter }) {
		// An arbiter can lower a set's implicit write concern to 1, and addShard refuses such a
		// set until the cluster has an explicit default.
		err := m.Router.setUp(ctx, bson.D{
			{Key: "setDefaultRWConcern", Value: 1},
			{Key: "defaultWriteConcern", Value: bson.M{"w": "majority"}},
		})
		if err != nil {
			return err
		}
	}
	err := m.Router.setUp(ctx, bson.D{{Key: "addShard", Value: shard.seedList()}, {Key: "name", Value: shard.Name}})
	if err != nil {
		return err
	}
	primary, err := shard.Primary(ctx)
	if err != nil {
		return err
	}
	return primary.createRoot(ctx, m.ShardRoot)
}

// Stop kills every server, closes the clients and deletes the data. It may be called again.
func (m *Mongo) Stop() error {
	var errs []error
	for _, member := range m.members {
		errs = append(errs, member.Kill(), disconnect(member.Client))
	}
	return errors.Join(append(errs, disconnect(m.Client), os.RemoveAll(m.dir))...)
}

// disconnect closes a client, if there is one, without waiting for its server.
func disconnect(client *mongo.Client) error {
	if client == nil {
		return nil
	}
	expired, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	if err := client.Disconnect(expired); !errors.Is(err, mongo.ErrClientDisconnected) {
		return err
	}
	return nil
}

// uri builds a connection string. It adds the TLS options to query.
func (m *Mongo) uri(login Credentials, query url.Values, hosts ...string) string {
	if m.CAFile != "" {
		query.Set("tls", "true")
		query.Set("tlsCAFile", m.CAFile)
	}
	uri := url.URL{Scheme: "mongodb", Host: strings.Join(hosts, ","), Path: "/", RawQuery: query.Encode()}
	if login != (Credentials{}) {
		uri.User = url.UserPassword(login.Username, login.Password)
	}
	return uri.String()
}
