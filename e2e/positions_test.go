//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"streamctl/e2e/internal/servers"
)

// positionsCommand runs "checkpoint VERB" on the job's file, and returns what it printed.
func positionsCommand(j *job, verb string, flags ...string) string {
	j.t.Helper()
	j.files = []string{verb, j.path("job.yaml")}
	p := j.spawn(nil, "checkpoint", flags...)
	j.files = nil
	p.wantExit(0)
	return p.stdout.String()
}

// positionsReplay moves rejected.jsonl aside and replays it.
func positionsReplay(j *job, code int, flags ...string) {
	j.t.Helper()
	must(j.t, os.Rename(j.path("rejected.jsonl"), j.path("letters.jsonl")))
	j.spawn(nil, "replay", append(flags, "--file", j.path("letters.jsonl"))...).wantExit(code)
}

const positionsFromKafka = `
checkpoint: {interval: 1h}
sources: {in: {type: kafka, topics: items, brokers: %q}}
operators:
  parse: {type: convert, from: json, inputs: in}
  rows: {type: %s, inputs: parse}
sinks:
  db: {type: synxdb, url: %q, table: items, reject_limit: 10, flush: {interval: 10ms}, inputs: rows}
  rejected: {type: file, path: rejected.jsonl, inputs: db.errors}
`

func TestPositionsInPostgres(t *testing.T) {
	t.Parallel()
	w := dialWarehouse(t, startPostgres(t), nil, "")
	for mode, operator := range map[string]string{"offsets": `filter, where: "true"`, "checkpoints": "cdc_merge"} {
		w.subtest(t, mode, func(t *testing.T, w warehouse) {
			w.exec("CREATE TABLE items (id int CONSTRAINT not_two CHECK (id <> 2))")
			b := startKafkaStandIn(t)
			b.createTopic("items", 1, nil)
			j := newJob(t, positionsFromKafka, b.addr, operator, w.url())
			load := func(want ...string) {
				t.Helper()
				j.once()
				w.want("TABLE items", want...)
				w.exec("DELETE FROM items")
			}
			b.produce("items", `{"id":1}`, `{"id":2}`, `{"id":3}`)
			load("1", "3")
			positionsCommand(j, "save", "--savepoint", "three")

			positionsReplay(j, 1)
			w.exec("ALTER TABLE items DROP CONSTRAINT not_two")
			positionsReplay(j, 0)
			b.produce("items", `{"id":4}`)
			load("2", "4")

			positionsCommand(j, "set", "--to", "2", "--yes")
			load("3", "4")
			positionsCommand(j, "restore", "--savepoint", "three", "--yes")
			load("4")
			positionsCommand(j, "reset", "--yes")
			positionsCommand(j, "undo", "--yes")
			load()
			positionsCommand(j, "reset", "--yes")
			load("1", "2", "3", "4")
			if mode != "offsets" {
				return
			}

			// A kill leaves the database ahead of the checkpoint. A skip repeats none of that, and a rewind all.
			next := 5
			crashAfter := func(rows int) {
				p := j.start()
				for range rows {
					b.produce("items", fmt.Sprintf(`{"id":%d}`, next))
					next++
				}
				p.await(func() error { return w.holds("SELECT count(*) FROM items", strconv.Itoa(rows)) })
				p.kill()
				w.exec("DELETE FROM items")
			}
			crashAfter(2)
			positionsCommand(j, "set", "--to", "+1", "--yes")
			load()
			crashAfter(2)
			positionsCommand(j, "set", "--to", "-1", "--yes")
			load("6", "7", "8")

			// The progress table has followed.
			positionsCommand(j, "reset", "--from-outside", "--yes")
			b.produce("items", `{"id":9}`)
			load("9")
		})
	}
}

const positionsFromMongo = `
sources: {shop: {type: mongodb, uri: %q, include: %s.items, mode: %s}}
operators:
  tag: {type: map, set: {tag: '"seen"'}, inputs: shop}
  check: {type: filter, where: %q, inputs: tag}
sinks:
  console: {type: print, inputs: check}
  other: {type: file, path: other.jsonl, inputs: tag}
  rejected: {type: file, path: rejected.jsonl, format: value, inputs: check.errors}
`

func TestPositionsInMongoDB(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{ReplicaSet: 1})
	for _, mode := range []string{"oplog", "change_stream"} {
		d.subtest(t, mode, func(t *testing.T, d deployment) {
			ns := mode + ".items"
			d.insert(ns, `{"_id": 0, "n": 0}`)
			j := newJob(t, positionsFromMongo, d.URI, mode, mode, `op == "delete" || value.n + 1 > 0`)
			j.once()
			d.insert(ns, `{"_id": 1, "n": "one"}`)
			d.insert(ns, `{"_id": 2, "n": "two"}`)
			d.insert(ns, `{"_id": 3, "n": 3}`)
			wantRecords(t, j.once(), `insert items {"_id":3,"n":3,"tag":"seen"}`)
			letters := j.rejectedPositions()

			// The letters are out of date, so the documents are read again, and pass the operators before the node.
			d.update(ns, `{"_id": 1}`, `{"$set": {"n": 1}}`)
			d.remove(ns, `{"_id": 2}`)
			other := j.read("other.jsonl")
			p := j.spawn(nil, "replay", "--file", j.path("rejected.jsonl"))
			p.wantExit(0)
			printed, _, _ := strings.Cut(p.stdout.String(), "check: 2 replayed")
			wantRecords(t, parseRecords(t, printed), `update items {"_id":1,"n":1,"tag":"seen"}`, `delete items {"_id":2}`)
			if j.read("other.jsonl") != other {
				t.Error("a sink that had the records got them again")
			}
			wantRecords(t, j.once(), `update items {"_id":1,"n":1,"tag":"seen"}`, `delete items {"_id":2}`)

			positionsCommand(j, "set", "--to", strconv.FormatUint(letters[1]+1, 10), "--yes")
			wantRecords(t, j.once(), `insert items {"_id":3,"n":3,"tag":"seen"}`, `update items {"_id":1,"n":1,"tag":"seen"}`, `delete items {"_id":2}`)
			d.insert(ns, `{"_id": 4, "n": 4}`)
			positionsCommand(j, "set", "--to", "latest", "--yes")
			wantRecords(t, j.once())
			positionsCommand(j, "set", "--to", "snapshot", "--yes")
			if shown := positionsCommand(j, "show"); !strings.Contains(shown, "copying "+ns) {
				t.Errorf("show printed %s", shown)
			}
			if copied := j.once(); len(copied) != 4 {
				t.Errorf("the copy gave %v", copied)
			}
		})
	}
}

func (j *job) rejectedPositions() (positions []uint64) {
	for _, letter := range j.rejectedLetters() {
		position, err := strconv.ParseUint(letter.Origin.Position, 10, 64)
		must(j.t, err)
		positions = append(positions, position)
	}
	return positions
}
