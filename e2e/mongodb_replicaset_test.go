//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.uber.org/goleak"

	"streamctl/connectors/mongodb"
	"streamctl/e2e/internal/servers"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

func TestMongoReplicaSet(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{ReplicaSet: 1})
	for _, mode := range []string{"oplog", "change_stream"} {
		d.subtest(t, "drops and renames in "+mode, func(t *testing.T, d deployment) { dropsAndRenames(t, d, mode) })
		d.subtest(t, "a capped clone in "+mode, func(t *testing.T, d deployment) { cappedClone(t, d, mode) })
		d.subtest(t, "once in "+mode, func(t *testing.T, d deployment) { onceGoesOn(t, d, mode) })
		d.subtest(t, "random updates in "+mode, func(t *testing.T, d deployment) { randomUpdates(t, d, mode) })
		d.subtest(t, "large documents in "+mode, func(t *testing.T, d deployment) { largeDocuments(t, d, mode) })
	}
	d.subtest(t, "entries", entries)
	d.subtest(t, "a newly included collection is copied", newlyIncluded)
	d.subtest(t, "ids of every type and collation are copied", oddCollections)
	d.subtest(t, "what cannot be followed is refused", refusals)
}

// TestMongoAcceptance looks for leaked goroutines, so it runs alone.
func TestMongoAcceptance(t *testing.T) {
	d := startMongo(t, servers.MongoOptions{ReplicaSet: 1})
	d.fill("accept.items", 0, 12_000, 10)
	// The test's own client starts these with every heartbeat. A leaked client would still show by its monitor.
	heartbeats := goleak.IgnoreAnyFunction("go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology.(*contextDoneListener).Listen")
	for _, keys := range []string{"start: snapshot", "start: earliest", "emit: entries"} {
		t.Run(keys, func(t *testing.T) {
			records := 12_000
			if keys == "emit: entries" {
				records++ // the create command
			}
			enginetest.Source(t, configtest.Node(t, mongodb.Source, fmt.Sprintf("{uri: %q, include: accept.*, %s}", d.URI, keys)), records, heartbeats)
		})
	}
}

func onceGoesOn(t *testing.T, d deployment, mode string) {
	ns := "once." + mode
	d.insert(ns, `{"_id": 1}`)
	j := d.printing("include: " + ns + ", mode: " + mode)
	wantRecords(t, j.once(), "read "+mode+` {"_id":1}`)
	wantRecords(t, j.once())

	d.insert(ns, `{"_id": 2, "n": 0}`)
	d.update(ns, `{"_id": 2}`, `{"$inc": {"n": 1}}`)
	d.remove(ns, `{"_id": 1}`)
	wantRecords(t, j.once(), "insert "+mode+` {"_id":2,"n":0}`, "update "+mode+` {"_id":2,"n":1}`, "delete "+mode+` {"_id":1}`)
	wantRecords(t, j.once())
}

func cappedClone(t *testing.T, d deployment, mode string) {
	db := "clone_" + mode
	d.insert(db+".events", `{"_id": 1}`)
	j := d.printing("include: " + db + ".recent, mode: " + mode)
	j.once()
	must(t, d.Client.Database(db).RunCommand(t.Context(), ejson(`{"cloneCollectionAsCapped": "events", "toCollection": "recent", "size": 100000}`)).Err())
	d.insert(db+".recent", `{"_id": 2}`)
	wantRecords(t, j.once(), `insert recent {"_id":1}`, `insert recent {"_id":2}`)
}

func dropsAndRenames(t *testing.T, d deployment, mode string) {
	db := "ddl_" + mode
	d.insert(db+".hidden", `{"_id": 7}`)
	p := d.printing(fmt.Sprintf("include: %s.*, exclude: '*.hidden', mode: %s", db, mode)).start()

	d.insert(db+".a", `{"_id": 1}`)
	d.admin(`{"renameCollection": "%s.a", "to": "%[1]s.b"}`, db)
	p.awaitRecords(3)
	_, err := d.collection(db+".hidden").Aggregate(t.Context(), mongo.Pipeline{ejson(`{"$out": "b"}`)})
	must(t, err)
	p.awaitRecords(5)
	must(t, d.collection(db+".b").Drop(t.Context()))
	d.insert(db+".b", `{"_id": 2}`)
	p.awaitRecords(7)
	wantRecords(t, p.drain(),
		`insert a {"_id":1}`, `truncate a`, `read b {"_id":1}`, `truncate b`, `read b {"_id":7}`, `truncate b`, `insert b {"_id":2}`)
}

// largeDocuments covers lookups that exceed one piece's memory, and events too large for a change stream.
func largeDocuments(t *testing.T, d deployment, mode string) {
	ns := "large." + mode
	j := newJob(t, `
sources:
  shop: {type: mongodb, uri: %q, include: %s, mode: %s, start: latest}
operators:
  latest: {type: cdc_merge, inputs: [shop], max_bytes: 1GB, max_wait: 1h}
sinks:
  console: {type: print, inputs: [latest]}
checkpoint: {interval: 1h}
`, d.URI, ns, mode)
	j.once()
	const documents, size = 3, 9 << 20
	d.fill(ns, 0, documents, size)
	_, err := d.collection(ns).UpdateMany(t.Context(), ejson(`{}`), ejson(`{"$set": {"done": true}}`))
	must(t, err)
	records := j.once()
	if len(records) != documents {
		t.Fatalf("got %d records, want %d", len(records), documents)
	}
	for _, r := range records {
		if len(r.Value) < size || !strings.HasSuffix(string(r.Value), `"done":true}`) {
			t.Errorf("document %s is not whole and current", r.Key)
		}
	}
	must(t, d.collection(ns).Drop(t.Context()))
}

func entries(t *testing.T, d deployment) {
	d.fill("log.a", 0, 2, 0)
	d.update("log.a", `{"_id": 0}`, `{"$set": {"n": 1}}`)
	d.admin(`{"renameCollection": "log.a", "to": "log.b"}`)
	records := d.printing("include: log.*, emit: entries").once()
	want := []string{`"o":{"create":"a"`, `"o":{"_id":0,`, `"o":{"_id":1,`, `"diff":{"i":{"n":1}}`, `"renameCollection":"log.a"`}
	if len(records) != len(want) {
		t.Fatalf("got %d entries, want %d", len(records), len(want))
	}
	for i, r := range records {
		if r.Op != "append" || r.Key != nil || !strings.Contains(string(r.Value), want[i]) || !strings.Contains(string(r.Value), `"ts":{"seconds":`) {
			t.Errorf("entry %d is %s %s, want an append with no key, a ts and %s", i, r.Op, r.Value, want[i])
		}
	}
}

func newlyIncluded(t *testing.T, d deployment) {
	d.insert("grow.a", `{"_id": 1}`)
	d.insert("grow.b", `{"_id": 2}`)
	j := d.printing("include: grow.a")
	wantRecords(t, j.once(), `read a {"_id":1}`)
	j.rewrite(printingPipeline, d.URI, "include: grow.*")
	wantRecords(t, j.once(), `read b {"_id":2}`)

	// What is deleted while a collection is left out must not stay in the sinks.
	j.rewrite(printingPipeline, d.URI, "include: grow.b")
	d.insert("grow.a", `{"_id": 3}`)
	d.remove("grow.a", `{"_id": 1}`)
	wantRecords(t, j.once())
	j.rewrite(printingPipeline, d.URI, "include: grow.*")
	wantRecords(t, j.once(), `truncate a`, `read a {"_id":3}`)
	wantRecords(t, j.once())
}

func oddCollections(t *testing.T, d deployment) {
	db := d.Client.Database("odd")
	must(t, db.CreateCollection(t.Context(), "collated", options.CreateCollection().SetCollation(&options.Collation{Locale: "en", Strength: 2})))
	must(t, db.CreateCollection(t.Context(), "clustered", options.CreateCollection().SetClusteredIndex(ejson(`{"key": {"_id": 1}, "unique": true}`))))
	const each = 12_000 // enough for several ranges
	names := []string{"mixed", "collated", "clustered"}
	for _, name := range names {
		var docs []any
		for i := range each {
			forms := []string{`%d`, `%d.5`, `"a%d"`, `"B%d"`, `{"n": %d}`, `{"$oid": "%024d"}`, `{"$date": {"$numberLong": "%d"}}`}
			docs = append(docs, ejson(`{"_id": `+forms[i%len(forms)]+`}`, i))
		}
		docs[0], docs[1] = ejson(`{"_id": {"$minKey": 1}}`), ejson(`{"_id": {"$maxKey": 1}}`)
		_, err := db.Collection(name).InsertMany(t.Context(), docs)
		must(t, err)
	}
	records, seen := d.printing("include: odd.*").once(), map[string]bool{}
	for _, r := range records {
		seen[r.Table+string(r.Key)] = true
	}
	if want := each * len(names); len(records) != want || len(seen) != want {
		t.Errorf("copied %d documents with %d ids, want %d", len(records), len(seen), want)
	}
}

func refusals(t *testing.T, d deployment) {
	db := d.Client.Database("refused")
	must(t, db.CreateView(t.Context(), "view", "base", mongo.Pipeline{}))
	d.printing("include: refused.view").wantFailure("refused.view is a view")
	d.printing("include: refused.*, start: 2100-01-01T00:00:00Z").wantFailure("in the future")

	running := []*process{d.printing("include: refused.*").start(), d.printing("include: refused.*, mode: change_stream").start()}
	must(t, db.CreateCollection(t.Context(), "series", options.CreateCollection().SetTimeSeriesOptions(options.TimeSeries().SetTimeField("at"))))
	d.insert("refused.series", `{"at": {"$date": "2026-01-01T00:00:00Z"}}`)
	for _, p := range running {
		p.awaitLog("refused.series is a time-series collection")
		p.wantExit(1)
	}
	d.printing("include: refused.*").wantFailure("time-series", "exclude")
	wantRecords(t, d.printing("include: refused.*, exclude: refused.series").once())
}

func TestMongoReplicaDepth(t *testing.T) {
	t.Parallel()
	// A hidden member counts for the depth, although drivers do not see it.
	d := startMongo(t, servers.MongoOptions{Shards: []int{3, 1}, Roles: map[servers.MemberIndex]servers.Role{{Member: 2}: servers.Hidden}})
	d.spread("shop.items")
	d.insert("shop.items", `{"_id": 0, "k": 0, "n": 0}`)
	d.printing("replica_depth: 2").wantFailure("replica_depth is 2", d.Shards[1].Name)

	set := deployment{&servers.Mongo{URI: d.Shards[0].URI}, t}
	two := set.printing("include: shop.*, start: latest, replica_depth: 2").start()
	all := d.printing("start: latest, replica_depth: all").start()
	d.update("shop.items", `{"_id": 0}`, `{"$set": {"n": 1}}`)
	want := []string{`update items {"_id":0,"k":0,"n":1}`}
	wantRecords(t, all.awaitRecords(1), want...)
	two.awaitRecords(1)

	frozen := d.Shards[0].Members[2]
	must(t, frozen.Freeze())
	for id := 1; id <= 20; id++ {
		d.insert("shop.items", `{"_id": %d, "k": 1}`, id)
		want = append(want, fmt.Sprintf(`insert items {"_id":%d,"k":1}`, id))
	}
	wantRecords(t, two.awaitRecords(len(want)), want...)
	copying := d.printing("replica_depth: all").start()
	for _, p := range []*process{all, copying} {
		p.awaitLog("waiting for replica_depth")
		p.awaitLog(frozen.Addr)
	}
	wantRecords(t, all.records(), want[0])
	wantRecords(t, copying.records())

	must(t, frozen.Thaw())
	all.awaitRecords(len(want))
	copying.awaitRecords(len(want))
	wantRecords(t, all.drain(), want...)
	wantRecords(t, two.drain(), want...)
}

func TestMongoLookupShowsNothingAboveTheDepth(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{ReplicaSet: 3})
	d.insert("shop.items", `{"_id": 1, "n": 0}`)
	j := d.printing("start: latest, replica_depth: all")
	j.once()

	// The first update reaches all three members, and the second only two.
	everywhere := d.Client.Database("shop").Collection("items", options.Collection().SetWriteConcern(&writeconcern.WriteConcern{W: 3}))
	_, err := everywhere.UpdateByID(t.Context(), 1, ejson(`{"$set": {"n": 1}}`))
	must(t, err)
	probe := d.printing("start: earliest, replica_depth: all")
	probe.once() // It ends once every member knows that update to be committed.
	resume := d.failPoint(d.Shards[0].Members[2], "stopReplProducer", `{}`)
	d.update("shop.items", `{"_id": 1}`, `{"$set": {"n": 2}}`)

	p := j.start()
	p.awaitLog("waiting for replica_depth")
	wantRecords(t, p.awaitRecords(1), `update items {"_id":1,"n":1}`)
	resume()
	wantRecords(t, p.awaitRecords(2), `update items {"_id":1,"n":1}`, `update items {"_id":1,"n":2}`)
}

func TestMongoRollback(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{ReplicaSet: 3})
	p := d.printing("replica_depth: 1, " + briefTimeout).start()
	d.insert("shop.items", `{"_id": "before"}`)
	p.awaitRecords(1)

	old, others := d.Shards[0].Members[0], d.Shards[0].Members[1:]
	resumes := []func(){d.failPoint(others[0], "stopReplProducer", `{}`), d.failPoint(others[1], "stopReplProducer", `{}`)}
	alone := old.Client.Database("shop").Collection("items", options.Collection().SetWriteConcern(writeconcern.W1()))
	_, err := alone.InsertOne(t.Context(), ejson(`{"_id": "doomed"}`))
	must(t, err)
	// A job that starts now reads the oplog while the doomed write is in it.
	late := d.printing("start: earliest, replica_depth: 1, " + briefTimeout).start()
	late.awaitRecords(1)
	must(t, old.Freeze())
	for _, resume := range resumes {
		resume()
	}
	successor := d.primary(0)
	_, err = successor.Client.Database("shop").Collection("items").InsertOne(t.Context(), ejson(`{"_id": "after"}`))
	must(t, err)
	must(t, old.Thaw())
	eventually(t, func() error {
		if n, err := alone.CountDocuments(t.Context(), ejson(`{"_id": {"$in": ["before", "doomed"]}}`)); err != nil || n != 1 {
			return fmt.Errorf("the write is not rolled back yet: %d documents, %w", n, err)
		}
		return nil
	})
	for _, p := range []*process{p, late} {
		p.awaitRecords(2)
		wantRecords(t, p.drain(), `insert items {"_id":"before"}`, `insert items {"_id":"after"}`)
	}
}

func TestMongoOldHistory(t *testing.T) {
	t.Parallel()
	options := servers.MongoOptions{ReplicaSet: 1, OplogMB: 1, MongodArgs: []string{"--syncdelay", "1"}}
	d := startMongo(t, options, "minSnapshotHistoryWindowInSeconds=1")
	d.insert("shop.items", `{"_id": 1, "n": 0}`)
	began := time.Now().UTC().Format(time.RFC3339)
	oplog, stream := d.printing("include: shop.*"), d.printing("include: shop.*, mode: change_stream")
	wantRecords(t, oplog.once(), `read items {"_id":1,"n":0}`)
	stream.once()

	// The server keeps no version from the time of this update, so the lookup needs a later one.
	d.update("shop.items", `{"_id": 1}`, `{"$set": {"n": 1}}`)
	d.awaitOldVersionsGone()
	wantRecords(t, oplog.once(), `update items {"_id":1,"n":1}`)

	d.insert("shop.items", `{"_id": "lost"}`)
	filled := 0
	eventually(t, func() error {
		d.fill("other.filler", filled, filled+5, 100_000)
		filled += 5
		if n, err := d.collection("local.oplog.rs").CountDocuments(t.Context(), ejson(`{"ns": "shop.items"}`)); err != nil || n > 0 {
			return fmt.Errorf("the oplog has not rolled over yet: %w", err)
		}
		return nil
	})
	for _, j := range []*job{oplog, oplog, stream, d.printing("start: " + began)} {
		wantRecords(t, j.wantFailure("history is lost", "To start over").records())
	}

	other := startMongo(t, servers.MongoOptions{ReplicaSet: 1})
	oplog.rewrite(printingPipeline, other.URI, "include: shop.*")
	oplog.wantFailure("belongs to another deployment")
}
