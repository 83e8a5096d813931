//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"streamctl/e2e/internal/servers"
	"streamctl/internal/retry"
)

// Without periodic no-ops, a test hangs unless the source gets idle shards to move on by itself.
const noPeriodicNoOps = "writePeriodicNoops=false"

func TestMongoSharded(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{Shards: []int{1, 1}}, noPeriodicNoOps, "maxNumberOfTransactionOperationsInSingleOplogEntry=2")
	d.subtest(t, "migrations and orphans are not shown", migrations)
	d.subtest(t, "transactions", transactions)
	d.subtest(t, "a transaction that is prepared across a start and a kill", undecidedTransaction)
	d.subtest(t, "a delete that is logged after a later insert", lateDelete)
	d.subtest(t, "one id on two shards", duplicateID)
	d.subtest(t, "lookups after a database has moved", movedDatabase)
	d.subtest(t, "a sharded collection is renamed and dropped", shardedDDL)
	d.subtest(t, "shards come and go", shardsComeAndGo)
	d.subtest(t, "a new shard brings its own data", shardWithData)
}

func migrations(t *testing.T, d deployment) {
	d.spread("move.items")
	d.insert("move.items", `{"_id": 1, "k": 1}`)
	p := d.printing("include: move.*, emit: patches").start()
	p.awaitRecords(1)
	d.moveChunk("move.items", 1, d.Shards[1]) // The orphan stays for 15 minutes.
	d.update("move.items", `{"_id": 1, "k": 1}`, `{"$set": {"n": 1}}`)
	p.awaitRecords(2)
	wantRecords(t, p.drain(), `read items {"_id":1,"k":1}`, `patch items [{"op":"add","path":"/n","value":1}]`)
	wantRecords(t, d.printing("include: move.*").once(), `read items {"_id":1,"k":1,"n":1}`)
}

// insertAll inserts one document per id, with its id as its shard key.
func (d deployment) insertAll(ns string, ids ...int) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, id := range ids {
			if _, err := d.collection(ns).InsertOne(ctx, ejson(`{"_id": %d, "k": %[1]d}`, id)); err != nil {
				return err
			}
		}
		return nil
	}
}

func inserted(ids ...int) (lines []string) {
	for _, id := range ids {
		lines = append(lines, fmt.Sprintf(`insert items {"_id":%d,"k":%[1]d}`, id))
	}
	return lines
}

func transactions(t *testing.T, d deployment) {
	d.spread("txn.items")
	p := d.printing("include: txn.*, emit: patches").start()
	must(t, d.transact(t.Context(), true, d.insertAll("txn.items", 1, 2, 3, 4, 5, 101)))
	must(t, d.transact(t.Context(), false, d.insertAll("txn.items", 6, 106)))

	// The first shard prepares, and logs the inserts, before the second refuses.
	allow := d.failPoint(d.primary(1), "failCommand", `{"failCommands": ["prepareTransaction"], "errorCode": 251, "failInternalCommands": true, "blockConnection": true, "blockTimeMS": 300}`)
	if d.transact(t.Context(), true, d.insertAll("txn.items", 7, 107)) == nil {
		t.Fatal("the transaction committed")
	}
	allow()

	// From the second shard to the first, so the delete sorts first by its meaning and not by its shard.
	d.update("txn.items", `{"_id": 101, "k": 101}`, `{"$set": {"k": 9}}`)
	want := append(inserted(1, 2, 3, 4, 5, 101), `delete items {"_id":101}`, `insert items {"_id":101,"k":9}`)
	p.awaitRecords(len(want))
	wantRecords(t, p.drain(), want...)
}

func undecidedTransaction(t *testing.T, d deployment) {
	d.spread("held.items")
	early := d.printing("include: held.*, emit: patches")
	first := early.start("--log-level", "debug")

	release := d.failPoint(d.primary(0), "hangBeforeWritingDecision", `{}`)
	var committing errgroup.Group
	committing.Go(func() error { return d.transact(t.Context(), true, d.insertAll("held.items", 1, 2, 3, 101)) })
	for shard := range d.Shards {
		eventually(t, func() error {
			return d.primary(shard).Client.Database("config").Collection("transactions").FindOne(t.Context(), ejson(`{"state": "prepared"}`)).Err()
		})
	}
	late := d.printing("include: held.*, emit: patches, start: latest").start()
	d.insert("held.items", `{"_id": 4, "k": 4}`)
	taken := func() int {
		return strings.Count(first.stderr.String(), "checkpoint stored") + strings.Count(first.stderr.String(), "checkpoint unchanged")
	}
	checkpoints := taken()
	first.await(func() error {
		if taken() < checkpoints+10 {
			return fmt.Errorf("the job takes no checkpoints while it waits")
		}
		return nil
	})
	first.kill()
	wantRecords(t, first.records()) // The later insert waits too: the transaction may take effect before it.

	release()
	must(t, committing.Wait())
	wantRecords(t, early.once(), inserted(1, 2, 3, 101, 4)...)
	// The transaction took effect at the time of its prepare, so before this job's start.
	wantRecords(t, late.awaitRecords(1), inserted(4)...)
}

// lateDelete writes to the shards directly, as two routers that have not heard each other's clocks would.
func lateDelete(t *testing.T, d deployment) {
	d.spread("clock.items")
	d.insert("clock.items", `{"_id": 1, "k": 1}`)
	jobs := []*job{d.printing("include: clock.*"), d.printing("include: clock.*, emit: patches")}
	for _, j := range jobs {
		j.once()
	}
	first, second := d.primary(0).Client, d.primary(1).Client
	// The second shard's write goes first here, so that it has the lower time for certain.
	_, err := second.Database("clock").Collection("items").InsertOne(t.Context(), ejson(`{"_id": 1, "k": 101}`))
	must(t, err)
	d.insert("clock.other", `{"_id": 0}`)
	must(t, d.collection("clock.items").FindOne(t.Context(), ejson(`{"k": 101}`)).Err())
	d.remove("clock.other", `{}`)
	_, err = first.Database("clock").Collection("items").DeleteOne(t.Context(), ejson(`{"_id": 1}`))
	must(t, err)
	for _, j := range jobs {
		var last []printed
		for _, r := range j.once() {
			if r.Table == "items" {
				last = []printed{r}
			}
		}
		wantRecords(t, last, `update items {"_id":1,"k":101}`)
	}
}

func duplicateID(_ *testing.T, d deployment) {
	d.spread("twice.items")
	d.insert("twice.items", `{"_id": 1, "k": 1}`)
	var following []*job
	for _, keys := range []string{"emit: documents", "emit: patches", "mode: change_stream"} {
		following = append(following, d.printing("include: twice.*, "+keys))
		following[len(following)-1].once()
	}
	d.insert("twice.items", `{"_id": 1, "k": 101}`)
	for _, j := range append(following, d.printing("include: twice.*")) {
		j.wantFailure(`with key {"_id":1}`, "two shards hold a document with this _id", "shop.errors")
	}
}

func movedDatabase(t *testing.T, d deployment) {
	d.admin(`{"enableSharding": "moved", "primaryShard": %q}`, d.Shards[0].Name)
	d.insert("moved.items", `{"_id": 1}`)
	following, copying := d.printing("include: moved.*"), d.printing("include: moved.*")
	following.once()
	// This job has fixed the time of its copy, but has read nothing.
	unblock := d.failPoint(d.Router, "failCommand", `{"failCommands": ["count"], "errorCode": 6}`)
	copying.start().kill()
	unblock()

	d.update("moved.items", `{"_id": 1}`, `{"$set": {"n": 1}}`)
	d.admin(`{"movePrimary": "moved", "to": %q}`, d.Shards[1].Name)
	const read = `read items {"_id":1,"n":1}`
	want := []string{`update items {"_id":1,"n":1}`}
	if d.version() < "8" { // The move is logged as a drop.
		want = append(want, `truncate items`, read)
	}
	wantRecords(t, following.once(), want...)
	wantRecords(t, copying.once(), append([]string{read}, want...)...)
}

func shardedDDL(t *testing.T, d deployment) {
	d.spread("ddl.items")
	p := d.printing("include: ddl.*").start()
	must(t, d.insertAll("ddl.items", 1, 101)(t.Context()))
	d.admin(`{"renameCollection": "ddl.items", "to": "ddl.things"}`)
	p.awaitRecords(5)
	must(t, d.Client.Database("ddl").Drop(t.Context()))
	p.awaitRecords(6)
	d.insert("ddl.end", `{"_id": 0}`)
	p.awaitRecords(7)
	wantRecords(t, p.drain(), append(inserted(1, 101),
		`truncate items`, `read things {"_id":1,"k":1}`, `read things {"_id":101,"k":101}`, `truncate things`, `insert end {"_id":0}`)...)
}

func shardsComeAndGo(t *testing.T, d deployment) {
	d.spread("grow.items")
	stopped, absent := d.printing("include: grow.*, emit: patches"), d.printing("include: grow.*")
	stopped.once()
	absent.once()
	p := d.printing("include: grow.*, emit: patches").start()

	third, err := d.AddShard(t.Context(), 1)
	must(t, err)
	d.adminOn(third.Members[0].Client, `{"setParameter": 1, "orphanCleanupDelaySecs": 0}`)
	d.moveChunk("grow.items", 1, third)
	d.insert("grow.items", `{"_id": 1, "k": 1}`)
	wantRecords(t, p.awaitRecords(1), inserted(1)...)
	wantRecords(t, stopped.once(), inserted(1)...)

	d.insert("grow.items", `{"_id": 2, "k": 2}`)
	d.moveChunk("grow.items", 1, d.Shards[1])
	eventually(t, func() error {
		if reply := d.admin(`{"removeShard": %q}`, third.Name); reply.Lookup("state").StringValue() != "completed" {
			return fmt.Errorf("the shard is still draining: %s", reply)
		}
		return nil
	})
	d.insert("grow.items", `{"_id": 3, "k": 3}`)
	p.awaitLog("a removed shard has been read to its end")
	wantRecords(t, stopped.once(), inserted(2, 3)...)

	must(t, third.Members[0].Kill())
	d.insert("grow.items", `{"_id": 4, "k": 4}`)
	p.awaitRecords(4)
	wantRecords(t, p.drain(), inserted(1, 2, 3, 4)...)
	wantRecords(t, stopped.once(), inserted(4)...)
	absent.wantFailure("history is lost", "added and removed again")
}

func shardWithData(t *testing.T, d deployment) {
	if d.version() >= "8.3" {
		t.Skip("this version takes only empty shards")
	}
	p := d.printing("include: brought.*").start()
	streaming := d.printing("include: brought.*, mode: change_stream")
	whileWriting := func() []printed { // A quiet shard holds a change stream up.
		ctx, cancel := context.WithCancel(t.Context())
		var writing errgroup.Group
		writing.Go(func() error {
			for retry.Sleep(ctx, 50*time.Millisecond) == nil {
				if err := d.Client.Database("admin").RunCommand(t.Context(), ejson(`{"appendOplogNote": 1, "data": {}}`)).Err(); err != nil {
					return err
				}
			}
			return nil
		})
		defer func() { cancel(); must(t, writing.Wait()) }()
		return streaming.once()
	}
	whileWriting()
	set := startMongo(t, servers.MongoOptions{ReplicaSet: 1, MongodArgs: []string{"--shardsvr"}})
	set.insert("brought.items", `{"_id": 1}`)
	d.admin(`{"addShard": "%s/%s"}`, set.Shards[0].Name, set.Shards[0].Members[0].Addr)
	p.awaitRecords(1)
	// A stream that is resumed also shows what the shard has logged since its token, before it joined.
	wantRecords(t, slices.DeleteFunc(whileWriting(), func(r printed) bool { return r.Op == "insert" }), `read items {"_id":1}`)
	d.insert("brought.items", `{"_id": 2}`)
	wantRecords(t, whileWriting(), `insert items {"_id":2}`)
	p.awaitRecords(2)
	wantRecords(t, p.drain(), `read items {"_id":1}`, `insert items {"_id":2}`)
}
