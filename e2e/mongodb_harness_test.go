//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"streamctl/e2e/internal/servers"
)

// deployment is a running MongoDB as one test sees it. Documents and commands are written as Extended JSON.
type deployment struct {
	*servers.Mongo
	t testing.TB
}

// startMongo passes each parameter, as name=value, to the data-bearing servers.
func startMongo(t testing.TB, options servers.MongoOptions, parameters ...string) deployment {
	t.Helper()
	for _, parameter := range parameters {
		options.MongodArgs = append(options.MongodArgs, "--setParameter", parameter)
	}
	m, err := servers.StartMongo(t.Context(), options)
	requireStarted(t, err)
	t.Cleanup(func() { must(t, m.Stop()) })
	return deployment{m, t}
}

// subtest runs a case on the same servers.
func (d deployment) subtest(t *testing.T, name string, test func(*testing.T, deployment)) {
	t.Run(name, func(t *testing.T) { test(t, deployment{d.Mongo, t}) })
}

func ejson(format string, args ...any) bson.D {
	var doc bson.D
	if err := bson.UnmarshalExtJSON(fmt.Appendf(nil, format, args...), false, &doc); err != nil {
		panic(fmt.Sprintf("%s: %v", format, err))
	}
	return doc
}

func (d deployment) collection(ns string) *mongo.Collection {
	db, name, _ := strings.Cut(ns, ".")
	return d.Client.Database(db).Collection(name)
}

func (d deployment) adminOn(client *mongo.Client, format string, args ...any) bson.Raw {
	d.t.Helper()
	reply, err := client.Database("admin").RunCommand(d.t.Context(), ejson(format, args...)).Raw()
	must(d.t, err)
	return reply
}

func (d deployment) admin(format string, args ...any) bson.Raw {
	d.t.Helper()
	return d.adminOn(d.Client, format, args...)
}

func (d deployment) version() string {
	return d.admin(`{"buildInfo": 1}`).Lookup("version").StringValue()
}

func (d deployment) insert(ns, format string, args ...any) {
	d.t.Helper()
	_, err := d.collection(ns).InsertOne(d.t.Context(), ejson(format, args...))
	must(d.t, err)
}

func (d deployment) update(ns, filter, update string) {
	d.t.Helper()
	_, err := d.collection(ns).UpdateOne(d.t.Context(), ejson("%s", filter), ejson("%s", update))
	must(d.t, err)
}

func (d deployment) remove(ns, filter string) {
	d.t.Helper()
	_, err := d.collection(ns).DeleteMany(d.t.Context(), ejson("%s", filter))
	must(d.t, err)
}

// fill inserts documents with the ids from first up to end, and a k that spreads them over the shards.
func (d deployment) fill(ns string, first, end, padding int) {
	d.t.Helper()
	const batchSize = 1000
	for ; first < end; first += batchSize {
		var docs []bson.D
		for id := first; id < min(first+batchSize, end); id++ {
			docs = append(docs, bson.D{{Key: "_id", Value: id}, {Key: "k", Value: id % 200}, {Key: "pad", Value: strings.Repeat("x", padding)}})
		}
		_, err := d.collection(ns).InsertMany(d.t.Context(), docs)
		must(d.t, err)
	}
}

// spread shards a collection by k: below 100 on the first shard, the rest on the second.
func (d deployment) spread(ns string) {
	d.t.Helper()
	db, _, _ := strings.Cut(ns, ".")
	d.admin(`{"enableSharding": %q, "primaryShard": %q}`, db, d.Shards[0].Name)
	d.admin(`{"shardCollection": %q, "key": {"k": 1}}`, ns)
	d.admin(`{"split": %q, "middle": {"k": 100}}`, ns)
	d.moveChunk(ns, 100, d.Shards[1])
}

func (d deployment) moveChunk(ns string, k int, to *servers.Shard) {
	d.t.Helper()
	d.admin(`{"moveChunk": %q, "find": {"k": %d}, "to": %q}`, ns, k, to.Name)
}

func (d deployment) primary(shard int) *servers.Member {
	d.t.Helper()
	primary, err := d.Shards[shard].Primary(d.t.Context())
	must(d.t, err)
	return primary
}

// failPoint turns a fail point on, and returns the function that turns it off.
func (d deployment) failPoint(on *servers.Member, name, data string) (off func()) {
	d.t.Helper()
	d.adminOn(on.Client, `{"configureFailPoint": %q, "mode": "alwaysOn", "data": %s}`, name, data)
	return func() { d.adminOn(on.Client, `{"configureFailPoint": %q, "mode": "off"}`, name) }
}

// transact commits or aborts what body does, once.
func (d deployment) transact(ctx context.Context, commit bool, body func(context.Context) error) error {
	return d.Client.UseSession(ctx, func(ctx context.Context) error {
		session := mongo.SessionFromContext(ctx)
		if err := session.StartTransaction(); err != nil {
			return err
		}
		if err := body(ctx); err != nil || !commit {
			return errors.Join(err, session.AbortTransaction(ctx))
		}
		return session.CommitTransaction(ctx)
	})
}

const printingPipeline = `
checkpoint: {interval: 50ms}
sources:
  shop: {type: mongodb, uri: %q, %s}
sinks:
  console: {type: print, inputs: [shop]}
`

// printing returns a job that prints a mongodb source with the given further keys.
func (d deployment) printing(keys string) *job { return newJob(d.t, printingPipeline, d.URI, keys) }
