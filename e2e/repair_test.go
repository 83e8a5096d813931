//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"streamctl/e2e/internal/servers"
)

// mirrored is one case's view of the shared servers. Its database, and the start of its indices' names, is db.
type mirrored struct {
	deployment
	search *servers.Search
	db     string
}

func TestRepair(t *testing.T) {
	search, err := servers.StartSearch(t.Context(), servers.SearchOptions{})
	requireStarted(t, err)
	t.Cleanup(func() { must(t, search.Stop()) })
	d, postgres := startMongo(t, servers.MongoOptions{ReplicaSet: 1}), startPostgres(t)
	for name, run := range map[string]func(*testing.T, mirrored){
		"idle":      repairIdleIndex,
		"load":      repairIndexUnderLoad,
		"operators": repairThroughOperators,
		"rebuild":   rebuildWithAKill,
		"others":    rebuildBesideOtherSinks,
		"lost":      rebuildAfterLostHistory,
		"letters":   replayIntoIndex,
		"keyed":     replayWithoutVersions,
		"tables": func(t *testing.T, m mirrored) {
			dialWarehouse(t, postgres, nil, "").subtest(t, "postgres", func(t *testing.T, w warehouse) { repairTables(t, m, w) })
		},
	} {
		t.Run(name, func(t *testing.T) { run(t, mirrored{deployment{d.Mongo, t}, search, name}) })
	}
}

const repairPipeline = `
parallelism: 2
checkpoint: {interval: 100ms}
sources:
  shop: {type: mongodb, uri: %q, include: %s.*, %s}
operators:
  %s
sinks:
  search: {type: elasticsearch, inputs: [latest], urls: %q, %s}
%s`

const repairMerge = "latest: {type: cdc_merge, inputs: [shop]}"

func (m mirrored) job(sourceKeys, operators, sinkKeys, otherSinks string) *job {
	return newJob(m.t, repairPipeline, m.URI, m.db, sourceKeys, operators, m.search.URL, sinkKeys, otherSinks)
}

func (m mirrored) ask(method, path, body string) []byte {
	m.t.Helper()
	status, reply, err := m.search.Do(m.t.Context(), method, path, body)
	if err != nil || status >= 300 {
		m.t.Fatalf("%s %s: status %d, %s, %v", method, path, status, reply, err)
	}
	return reply
}

// indexed returns the field k of each document in an index.
func (m mirrored) indexed(index string) map[string]int {
	got := map[string]int{}
	var found struct {
		Hits struct {
			Hits []struct {
				ID     string          `json:"_id"`
				Source struct{ K int } `json:"_source"`
			}
		}
	}
	m.ask("POST", "/"+index+"/_refresh?ignore_unavailable=true", "")
	must(m.t, json.Unmarshal(m.ask("GET", "/"+index+"/_search?size=10000&_source=k&ignore_unavailable=true", ""), &found))
	for _, hit := range found.Hits.Hits {
		got[hit.ID] = hit.Source.K
	}
	return got
}

// agrees compares the field k of a collection and an index, without the help of verify.
func (m mirrored) agrees(collection, index string) error {
	var docs []struct {
		ID int `bson:"_id"`
		K  int `bson:"k"`
	}
	cursor, err := m.collection(m.db+"."+collection).Find(m.t.Context(), bson.D{})
	must(m.t, err)
	must(m.t, cursor.All(m.t.Context(), &docs))
	want := map[string]int{}
	for _, doc := range docs {
		want[fmt.Sprint(doc.ID)] = doc.K
	}
	if got := m.indexed(index); !maps.Equal(got, want) {
		return fmt.Errorf("%s, with %d documents, differs from its collection, with %d", index, len(got), len(want))
	}
	return nil
}

// churn writes, deletes and inserts again the documents with the ids from first up to end, until stop is called.
func (m mirrored) churn(collection string, first, end int) (stop func()) {
	ctx, cancel := context.WithCancel(m.t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		random, c := rand.New(rand.NewPCG(1, 2)), m.collection(m.db+"."+collection)
		for n := 1000; ctx.Err() == nil; n++ {
			id := bson.M{"_id": first + random.IntN(end-first)}
			var err error
			if n%4 == 0 {
				_, err = c.DeleteOne(context.WithoutCancel(ctx), id)
			} else {
				_, err = c.UpdateOne(context.WithoutCancel(ctx), id, bson.M{"$set": bson.M{"k": n}}, options.UpdateOne().SetUpsert(true))
			}
			if err != nil {
				m.t.Error(err)
				return
			}
		}
	})
	stop = func() { cancel(); writing.Wait() }
	m.t.Cleanup(stop)
	return stop
}

// wantVerify runs verify, which must name exactly these keys. A line need only start as given.
func (j *job) wantVerify(flags string, code int, want ...string) *process {
	j.t.Helper()
	p := j.spawn(nil, "verify", strings.Fields(flags)...)
	<-p.exited
	var got []string
	for line := range strings.Lines(p.stdout.String()) {
		if !strings.Contains(line, " compared, ") && !strings.Contains(line, "cannot be verified") {
			got = append(got, strings.Join(strings.Fields(line), " "))
		}
	}
	if !slices.EqualFunc(got, want, func(line, start string) bool { return strings.HasPrefix(line+" ", start+" ") }) {
		j.t.Fatalf("verify %s printed\n%.3000s\nwant\n%s", flags, p.stdout.String(), strings.Join(want, "\n"))
	}
	p.wantExit(code)
	return p
}

// wantRepair has verify name the keys, mend them, and find no more.
func (j *job) wantRepair(wrong ...string) {
	j.t.Helper()
	j.wantVerify("", 1, wrong...)
	for i := range wrong {
		wrong[i] += " repaired"
	}
	j.wantVerify("--repair", 0, wrong...)
	j.wantVerify("", 0)
}

// tamper deletes one document, alters another twice, and adds a third. It returns what verify should say.
func (m mirrored) tamper(index string) []string {
	m.ask("DELETE", "/"+index+"/_doc/1", "")
	m.ask("POST", "/"+index+"/_update/2", `{"doc": {"k": -1}}`)
	m.ask("POST", "/"+index+"/_update/2", `{"doc": {"k": -2}}`)
	m.ask("PUT", "/"+index+"/_doc/stray", `{"k": 0}`)
	return []string{"missing search " + index + " 1", "stale search " + index + " 2", "left over search " + index + " stray"}
}

func repairIdleIndex(t *testing.T, m mirrored) {
	m.fill("idle.items", 0, 2500, 10)
	j := m.job("", repairMerge, "", "  copy: {type: file, inputs: [latest], path: copy.jsonl}")
	j.once()
	// The same content in another spelling is no difference.
	m.ask("PUT", "/idle.items/_doc/9", `{ "pad": "xxxxxxxxx\u0078", "k": 9 }`)
	report := j.wantVerify("", 0).stdout.String()
	if want := "copy cannot be verified: a file sink cannot be read back by key\nsearch: 2500 compared, none differs\n"; report != want {
		t.Errorf("verify printed\n%swant\n%s", report, want)
	}
	m.ask("PUT", "/idle.items/_doc/x?routing=elsewhere", `{}`)
	j.wantRepair(append(m.tamper("idle.items"), `left over search idle.items "x\xffelsewhere"`)...)
	must(t, m.agrees("items", "idle.items"))

	// The job's later changes beat the repairs.
	m.update("idle.items", `{"_id": 1}`, `{"$set": {"k": 71}}`)
	m.update("idle.items", `{"_id": 2}`, `{"$set": {"k": 72}}`)
	j.once()
	must(t, m.agrees("items", "idle.items"))

	m.ask("PUT", "/idle.items/_doc/3?version_type=external&version=9000000000000000000", `{"k": -3}`)
	m.insert("idle.items", `{"_id": 5000, "k": {"no": "number"}}`)
	j.wantVerify("--repair", 1,
		"stale search idle.items 3 not repaired: the index holds it at version 9000000000000000000,",
		"missing search idle.items 5000 not repaired: the index refuses it:")
}

func repairIndexUnderLoad(_ *testing.T, m mirrored) {
	m.fill("load.items", 0, 2000, 10)
	// The long window keeps the index behind, so that every scan meets documents that differ.
	j := m.job("", "latest: {type: cdc_merge, inputs: [shop], max_wait: 1s}", "", "")
	j.rewrite("%s", strings.Replace(j.read("job.yaml"), "interval: 100ms", "interval: 500ms", 1))
	p := j.start()
	p.await(func() error { return m.agrees("items", "load.items") })
	stop := m.churn("items", 10, 3000)
	j.wantRepair(m.tamper("load.items")...)
	m.update("load.items", `{"_id": 2}`, `{"$set": {"k": 72}}`)
	stop()
	p.await(func() error { return m.agrees("items", "load.items") })
	p.drain()
}

func repairThroughOperators(t *testing.T, m mirrored) {
	for id := range 6 {
		m.insert("operators.people", `{"_id": %d, "mail": "m%d", "age": %d}`, id, min(id, 4), 16+id)
	}
	m.insert("operators.people", `{"_id": 9, "age": 50}`)
	m.insert("operators.pets", `{"_id": 1}`)
	m.ask("PUT", "/operators.pets/_doc/foreign", `{}`)
	const operators = `whole: {type: cdc_merge, inputs: [shop], materialize: true}
  adults: {type: filter, inputs: [whole], where: 'table == "people" && value.age >= 18'}
  by_mail: {type: key_by, inputs: [adults], fields: [mail]}
  latest: {type: map, inputs: [by_mail], set: {years: %s}}`
	j := m.job("emit: patches", fmt.Sprintf(operators, "value.age + 1"), "", "  rejected: {type: print, inputs: [by_mail.errors]}")
	j.once()
	// Two people share m4, and the index of pets is not this sink's.
	if report := j.wantVerify("", 0).stdout.String(); !strings.Contains(report, "search: 4 compared, none differs, 1 rejected by operators") {
		t.Errorf("verify printed %s", report)
	}
	m.ask("PUT", "/operators.people/_doc/m0", `{"age": 16}`)
	m.ask("DELETE", "/operators.people/_doc/m3", "")
	j.wantRepair("left over search operators.people m0", "missing search operators.people m3")
	if got := string(m.ask("GET", "/operators.people/_source/m3", "")); got != `{"mail":"m3","age":19,"years":20}` {
		t.Errorf("the repaired document is %s", got)
	}

	for expression, reason := range map[string]string{"op": "how or when a document was read", "now()": "depends on the clock"} {
		p := m.job("", fmt.Sprintf(operators, expression), "", "").wantVerify("--repair", 1)
		if !strings.Contains(p.stdout.String(), reason) {
			t.Errorf("with %s, verify printed %s", expression, p.stdout.String())
		}
	}
}

func repairTables(t *testing.T, m mirrored, w warehouse) {
	m.t = t
	w.exec(`CREATE TABLE items (_id bigint PRIMARY KEY, k numeric(10,2) CHECK (k <> 13.5), pad text, extra json, loaded timestamptz DEFAULT now())`)
	m.fill("tables.items", 0, 2000, 10)
	m.update("tables.items", `{"_id": 5}`, `{"$set": {"extra": {"a": [1, "\t"]}}}`)
	j := newJob(t, `
checkpoint: {interval: 200ms}
sources:
  shop: {type: mongodb, uri: %q, include: tables.*}
sinks:
  db: {type: synxdb, inputs: [shop], url: %q}
`, m.URI, w.url())
	p := j.start()
	p.await(func() error { return w.holds("SELECT count(*) FROM items", "2000") })
	stop := m.churn("items", 10, 3000)
	w.exec("DELETE FROM items WHERE _id = 1; UPDATE items SET pad = NULL WHERE _id = 2; INSERT INTO items (_id) VALUES (7000); UPDATE items SET loaded = '2020-01-01' WHERE _id IN (2, 3)")
	place := " db " + w.schema + ".items "
	j.wantRepair("missing"+place+"1", "stale"+place+"2", "left over"+place+"7000")
	w.want("SELECT _id, k, pad, loaded < '2021-01-01' FROM items WHERE _id IN (1, 2, 7000)", "1|1.00|xxxxxxxxxx|f", "2|2.00|xxxxxxxxxx|t")
	stop()

	// The job was not fenced.
	m.update("tables.items", `{"_id": 2}`, `{"$set": {"k": 72}}`)
	p.await(func() error { return w.holds("SELECT k FROM items WHERE _id = 2", "72.00") })
	p.drain()

	// What the database refuses is named, its last good row stays, and the others are mended.
	m.update("tables.items", `{"_id": 3}`, `{"$set": {"k": "three"}}`)
	m.update("tables.items", `{"_id": 4}`, `{"$set": {"k": 13.5}}`)
	m.update("tables.items", `{"_id": 6}`, `{"$set": {"k": 66}}`)
	m.insert("tables.items", `{"_id": "word"}`)
	j.wantVerify("--repair", 1, `refused db tables.items {"_id":"word"}`, "refused"+place+"3", "stale"+place+"4 not repaired: the database refuses it:", "stale"+place+"6 repaired")
	w.want("SELECT k FROM items WHERE _id IN (3, 4, 6)", "3.00", "4.00", "66.00")
}

// watchCount searches an index until stop is called, and fails if it ever sees too few documents.
func (m mirrored) watchCount(index string, least int) (stop func()) {
	ctx, cancel := context.WithCancel(m.t.Context())
	var watching sync.WaitGroup
	watching.Go(func() {
		for searches := 0; ; searches++ {
			var found struct{ Count int }
			status, reply, err := m.search.Do(ctx, "GET", "/"+index+"/_count", "")
			if ctx.Err() != nil {
				m.t.Logf("%d searches of %s", searches, index)
				return
			}
			if err := errors.Join(err, json.Unmarshal(reply, &found)); err != nil || found.Count < least {
				m.t.Errorf("a search of %s got status %d, %s, %v; want at least %d documents", index, status, reply, err, least)
				return
			}
		}
	})
	stop = func() { cancel(); watching.Wait() }
	m.t.Cleanup(stop)
	return stop
}
