//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"streamctl/e2e/internal/servers"
)

// Every password below has this in it, and must be escaped in a URI.
const secretMark = "s3cr3t"

// briefTimeout is one that a test can afford to wait out, and that a server on a busy machine still meets.
const briefTimeout = "timeout: 5s"

func TestMongoAccess(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{Shards: []int{3, 1}, Auth: true, TLS: true}, noPeriodicNoOps)
	d.spread("shop.items")
	d.insert("shop.items", `{"_id": 1, "k": 1}`)
	const routerPassword, shardPassword = "router/" + secretMark + "@", "shard:" + secretMark
	const createUser = `{"createUser": %q, "pwd": %q, "roles": ["clusterMonitor", {"role": "read", "db": %q}], "writeConcern": {"w": "majority"}}`
	d.admin(createUser, "reader", routerPassword, "shop")
	for shard := range d.Shards {
		d.adminOn(d.primary(shard).Client, createUser, "tailer", shardPassword, "local")
		d.adminOn(d.primary(shard).Client, `{"createUser": "unfit", "pwd": %q, "roles": []}`, shardPassword)
	}
	bare := "mongodb://" + d.Router.Addr
	login := func(password string) string {
		return fmt.Sprintf("mongodb://%s@%s", url.UserPassword("reader", password), d.Router.Addr)
	}
	trust := fmt.Sprintf("tls: {ca_file: %q}", d.CAFile)
	onShards := func(user, password string) string {
		return fmt.Sprintf("%s, shard_username: %s, shard_password: %q", trust, user, password)
	}

	j := newJob(t, printingPipeline, login(routerPassword), onShards("tailer", shardPassword)+", replica_depth: all")
	checking := j.spawn(nil, "validate", "--connect")
	checking.wantExit(0)
	p := j.start("--log-level", "debug")
	d.update("shop.items", `{"_id": 1, "k": 1}`, `{"$set": {"n": 1}}`)
	p.awaitRecords(2)
	wantRecords(t, p.drain(), `read items {"_id":1,"k":1}`, `update items {"_id":1,"k":1,"n":1}`)
	graph := j.spawn(nil, "graph")
	graph.wantExit(0)
	wantNoSecret(t, checking, p, graph)

	d.insert("shop.items", `{"_id": 2, "k": 101}`)
	for _, c := range []struct {
		uri, keys string
		want      []string
	}{
		{login("wrong" + secretMark), onShards("tailer", shardPassword), []string{d.Router.Addr, "refused the user name or password"}},
		{login(routerPassword), onShards("tailer", "wrong"+secretMark), []string{"refused the user name or password", "shard_password"}},
		{login(routerPassword), trust, []string{"does not exist on the shards", "shard_username"}},
		{login(routerPassword), onShards("unfit", shardPassword), []string{"not authorized", "read on the database local"}},
		{bare, onShards("tailer", shardPassword), []string{"requires authentication", "log in"}},
		{login(routerPassword), briefTimeout, []string{"cannot reach", "TLS"}},
		{login(routerPassword) + "/?tls=true", briefTimeout, []string{"certificate", "tls.ca_file"}},
	} {
		j.rewrite(printingPipeline, c.uri, c.keys)
		failed := j.wantFailure(c.want...)
		t.Log(failed.stderr.String())
		wantNoSecret(t, failed)
	}

	j.rewrite(printingPipeline, bare, fmt.Sprintf("%s, username: reader, password: %q", onShards("tailer", shardPassword), routerPassword))
	wantRecords(t, j.once(), `insert items {"_id":2,"k":101}`)
	must(t, fs.WalkDir(os.DirFS(j.dir), ".streamctl", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(j.read(path), secretMark) {
			t.Errorf("%s holds a password", path)
		}
		return err
	}))
}

func wantNoSecret(t *testing.T, processes ...*process) {
	t.Helper()
	for _, p := range processes {
		if strings.Contains(p.stdout.String()+p.stderr.String(), secretMark) {
			t.Errorf("%v shows a password", p.cmd.Args)
		}
	}
}

func TestMongoStandalone(t *testing.T) {
	t.Parallel()
	startMongo(t, servers.MongoOptions{}).printing("").wantFailure("standalone", "--replSet", "rs.initiate()")
}

func TestMongoUnreachable(t *testing.T) {
	t.Parallel()
	closed := freeAddress(t).String()
	j := newJob(t, printingPipeline, fmt.Sprintf("mongodb://user:%s@%s", secretMark, closed), briefTimeout)
	p := j.wantFailure("cannot reach MongoDB at "+closed, "connection refused", "check that the server runs")
	wantNoSecret(t, p)
	if lines := strings.Count(p.stderr.String(), "\n"); lines != 1 {
		t.Errorf("there are %d messages, want one", lines)
	}
}

// A job that is running sits out an outage, and an arbiter, which has no oplog, does not count for the depth.
func TestMongoOutage(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{ReplicaSet: 3, Roles: map[servers.MemberIndex]servers.Role{{Member: 2}: servers.Arbiter}})
	p := d.printing("replica_depth: all, " + briefTimeout).start()
	d.insert("shop.items", `{"_id": 1}`)
	p.awaitRecords(1)
	members := d.Shards[0].Members[:2]

	// The arbiter keeps the primary in office, but its writes reach no majority.
	must(t, members[1].Kill())
	alone := d.Client.Database("shop").Collection("items", options.Collection().SetWriteConcern(writeconcern.W1()))
	_, err := alone.InsertOne(t.Context(), ejson(`{"_id": 2}`))
	must(t, err)
	p.awaitLog(" missing=" + members[1].Addr + " ")
	must(t, members[1].Restart(t.Context()))
	p.awaitRecords(2)

	for _, member := range members {
		must(t, member.Kill())
	}
	p.awaitLog("trying again")
	for _, member := range members {
		must(t, member.Restart(t.Context()))
	}
	d.primary(0)
	d.insert("shop.items", `{"_id": 3}`)
	p.awaitRecords(3)
	wantRecords(t, p.drain(), `insert items {"_id":1}`, `insert items {"_id":2}`, `insert items {"_id":3}`)
}
