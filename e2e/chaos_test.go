//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"streamctl/e2e/internal/servers"
)

var (
	chaosKills = flag.Int("chaos.kills", 20, "how often TestChaos kills streamctl")
	chaosSeed  = flag.Uint64("chaos.seed", 1, "seeds the writes and the faults of TestChaos")
)

// Each way of reading feeds an index of its own. Nothing reads an errors output, so one reject fails the test.
const chaosPipeline = `
parallelism: %d
checkpoint: {interval: 300ms}
sources:
  documents: {type: mongodb, uri: %[2]q, include: shop.orders, replica_depth: all}
  patches: {type: mongodb, uri: %[2]q, include: shop.orders, emit: patches}
  stream: {type: mongodb, uri: %[2]q, include: shop.orders, mode: change_stream}
  ledger: {type: mongodb, uri: %[2]q, include: shop.ledger}
operators:
  by_id: {type: key_by, inputs: [documents]}
  latest: {type: cdc_merge, inputs: [by_id]}
  whole: {type: cdc_merge, inputs: [patches], materialize: true}
sinks:
  of_documents: {type: elasticsearch, inputs: [latest], urls: %[3]q, index: documents}
  of_patches: {type: elasticsearch, inputs: [whole], urls: %[3]q, index: patches}
  of_stream: {type: elasticsearch, inputs: [stream], urls: %[3]q, index: stream}
  archive: {type: file, inputs: [ledger], path: ledger.jsonl}
`

// TestChaos changes a sharded collection at random while chunks move, shard
// keys change, primaries step down, and streamctl is killed again and again.
func TestChaos(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{Shards: []int{3, 1}}, "orphanCleanupDelaySecs=0", "maxNumberOfTransactionOperationsInSingleOplogEntry=3")
	search := sharedSearch(t)
	d.spread("shop.orders")
	d.spread("shop.ledger")
	for _, k := range []int{50, 150} {
		d.admin(`{"split": "shop.orders", "middle": {"k": %d}}`, k)
	}
	d.fill("shop.orders", 0, chaosIDs, 200)

	c := &chaos{deployment: d}
	stop := c.start()
	defer stop()
	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	j := newJob(t, "")
	for kills := 0; kills < *chaosKills || !c.variedEnough(); kills++ {
		j.rewrite(chaosPipeline, 1+random.IntN(3), d.URI, search.URL)
		p := j.spawn(nil, "run")
		// Some kills hit the start-up, and most the running job.
		if random.IntN(5) > 0 {
			p.awaitLog("running")
		}
		goal := c.writes.Load() + 1 + random.Int64N(150)
		p.await(func() error { return c.reached(goal) })
		p.kill()
	}
	stop()
	t.Logf("%d writes, of which %d transactions and %d shard key changes; %d chunk moves; %d elections",
		c.writes.Load(), c.transactions.Load(), c.keyChanges.Load(), c.moves.Load(), c.elections.Load())

	j.once()
	want := d.documents("shop.orders")
	for _, index := range []string{"documents", "patches", "stream"} {
		wantIndex(t, search, index, want)
	}
	_, _, err := search.Do(t.Context(), http.MethodDelete, "/patches", "")
	must(t, err)
	j.wantFailure("of_patches", `index "patches" was deleted`)

	var archived, logged []string
	for _, r := range parseRecords(t, j.read("ledger.jsonl")) {
		archived = append(archived, string(r.Key))
	}
	for id := range d.documents("shop.ledger") {
		logged = append(logged, `{"_id":`+id+`}`)
	}
	slices.Sort(archived)
	slices.Sort(logged)
	if !slices.Equal(archived, logged) {
		t.Errorf("the file has %d ledger entries, which are not the collection's %d, each once", len(archived), len(logged))
	}
}

// documents returns each document as JSON without its _id, under the text of that _id.
func (d deployment) documents(ns string) map[string][]byte {
	cursor, err := d.collection(ns).Find(d.t.Context(), bson.D{})
	must(d.t, err)
	var docs []bson.D
	must(d.t, cursor.All(d.t.Context(), &docs))
	byID := map[string][]byte{}
	for _, doc := range docs {
		byID[fmt.Sprint(doc[0].Value)], err = bson.MarshalExtJSON(doc[1:], false, false)
		must(d.t, err)
	}
	return byID
}

func wantIndex(t *testing.T, search *servers.Search, index string, want map[string][]byte) {
	t.Helper()
	_, _, err := search.Do(t.Context(), http.MethodPost, "/"+index+"/_refresh", "")
	must(t, err)
	_, reply, err := search.Do(t.Context(), http.MethodGet, "/"+index+"/_search?size=10000", "")
	must(t, err)
	var result struct {
		Hits struct {
			Hits []struct {
				ID     string          `json:"_id"`
				Source json.RawMessage `json:"_source"`
			}
		}
	}
	must(t, json.Unmarshal(reply, &result))
	indexed := map[string]bool{}
	for _, hit := range result.Hits.Hits {
		indexed[hit.ID] = true
		if string(hit.Source) != string(want[hit.ID]) {
			t.Errorf("index %s has document %s as %s, want %s", index, hit.ID, hit.Source, want[hit.ID])
		}
	}
	for id := range want {
		if !indexed[id] {
			t.Errorf("index %s lacks document %s", index, id)
		}
	}
}

// Many more ids than a few writes cover, so that a lost change is seldom hidden by a later one.
const (
	chaosIDs     = 1500
	chaosWriters = 3
)

// chaos writes and causes faults. Many of its commands fail, because of each other.
type chaos struct {
	deployment
	writes, transactions, keyChanges, moves, elections, ledger atomic.Int64
}

func (c *chaos) variedEnough() bool {
	return c.transactions.Load() >= 50 && c.keyChanges.Load() >= 50 && c.moves.Load() >= 5 && c.elections.Load() >= 3
}

func (c *chaos) reached(writes int64) error {
	if c.writes.Load() < writes {
		return errors.New("the writers make no progress")
	}
	return nil
}

// start returns a function that waits for the commands in flight, so that their outcome is settled.
func (c *chaos) start() (stop func()) {
	stopping, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	repeat := func(stream uint64, pause time.Duration, count *atomic.Int64, act func(*rand.Rand) error) {
		random := rand.New(rand.NewPCG(*chaosSeed, stream))
		running.Go(func() {
			for stopping.Err() == nil {
				if act(random) == nil {
					count.Add(1)
				}
				select {
				case <-time.After(pause):
				case <-stopping.Done():
				}
			}
		})
	}
	for writer := range chaosWriters {
		repeat(uint64(1+writer), 10*time.Millisecond, &c.writes, func(random *rand.Rand) error { return c.write(random, writer) })
	}
	repeat(10, time.Second, &c.moves, func(random *rand.Rand) error {
		move := ejson(`{"moveChunk": "shop.orders", "find": {"k": %d}, "to": %q}`, random.IntN(200), pick(random, c.Shards...).Name)
		return c.Client.Database("admin").RunCommand(c.t.Context(), move).Err()
	})
	repeat(11, 8*time.Second, &c.elections, func(*rand.Rand) error { return c.Shards[0].StepDown(c.t.Context()) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (c *chaos) write(random *rand.Rand, writer int) error {
	// Each writer has ids of its own, so that no _id gets onto two shards.
	id := func() int { return random.IntN(chaosIDs/chaosWriters)*chaosWriters + writer }
	if random.IntN(4) > 0 {
		return c.change(c.t.Context(), random, id())
	}
	err := c.transact(c.t.Context(), random.IntN(5) > 0, func(ctx context.Context) error {
		// The same document twice, and a few others.
		first := id()
		for _, id := range []int{first, id(), id(), first, id()}[:1+random.IntN(5)] {
			if err := c.change(ctx, random, id); err != nil {
				return err
			}
		}
		_, err := c.collection("shop.ledger").InsertOne(ctx, ejson(`{"_id": %d, "k": %d}`, c.ledger.Add(1), random.IntN(200)))
		return err
	})
	if err == nil {
		c.transactions.Add(1)
	}
	return err
}

func (c *chaos) change(ctx context.Context, random *rand.Rand, id int) error {
	orders, n := c.collection("shop.orders"), strconv.Itoa(random.IntN(1e6))
	var current struct{ K int }
	err := orders.FindOne(ctx, ejson(`{"_id": %d}`, id)).Decode(&current)
	if errors.Is(err, mongo.ErrNoDocuments) {
		_, err = orders.InsertOne(ctx, ejson(`{"_id": %d, "k": %d, "n": %s}`, id, random.IntN(200), n))
		return err
	}
	if err != nil {
		return err
	}
	filter := ejson(`{"_id": %d, "k": %d}`, id, current.K)
	switch random.IntN(8) {
	case 0, 1:
		_, err = orders.DeleteOne(ctx, filter)
	case 2:
		_, err = orders.ReplaceOne(ctx, filter, ejson(`{"k": %d, "replaced": %s}`, current.K, n))
	case 3:
		if _, err = orders.UpdateOne(ctx, filter, ejson(`{"$set": {"k": %d}}`, random.IntN(200))); err == nil {
			c.keyChanges.Add(1)
		}
	default:
		_, err = orders.UpdateOne(ctx, filter, ejson(pick(random,
			`{"$inc": {"n": %s}}`, `{"$push": {"lines": {"sku": %s}}}`, `{"$set": {"address.zip": %s}}`,
			`{"$unset": {"address": 1}, "$set": {"note": "n%s"}}`, `{"$pop": {"lines": 1}, "$max": {"high": %s}}`), n))
	}
	return err
}
