//go:build e2e

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"streamctl/e2e/internal/servers"
)

const (
	copiedDocuments = 40_000
	copyPipeline    = `
checkpoint: {interval: 1ms}
sources:
  shop: {type: mongodb, uri: %q, include: shop.*}
sinks:
  console: {type: print, inputs: [shop]}
  archive: {type: file, inputs: [shop], path: archive.jsonl}
`
)

func TestMongoFirstCopy(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{Shards: []int{1, 1}})
	d.spread("shop.items")
	d.fill("shop.items", 0, copiedDocuments, 500)

	d.subtest(t, "killed at 85%, it reads only the rest", func(t *testing.T, d deployment) {
		j := newJob(t, copyPipeline, d.URI)
		j.signalAfter(copiedDocuments*85/100, os.Kill).wantExit(-1)
		second := j.spawn(nil, "run", "--once")
		second.wantExit(0)
		rest := len(second.records())
		t.Logf("the second run read %d of %d documents", rest, copiedDocuments)
		// Exactly what the last checkpoint lacks. How far that is behind the kill depends on the disk's speed.
		second.awaitLog(fmt.Sprintf(" copied=%d ", copiedDocuments-rest))
		if rest == 0 || rest > copiedDocuments/2 {
			t.Errorf("the second run read %d of %d documents", rest, copiedDocuments)
		}
		j.wantEachDocumentOnce()
	})
	d.subtest(t, "stopped half way, it does not take the copy for finished", func(t *testing.T, d deployment) {
		j := newJob(t, copyPipeline, d.URI)
		j.signalAfter(copiedDocuments/2, os.Interrupt).wantExit(0)
		first := strings.Count(j.read("archive.jsonl"), "\n")
		if rest := len(j.once()); rest == 0 || first+rest != copiedDocuments {
			t.Errorf("the runs read %d and %d documents, want %d in all", first, rest, copiedDocuments)
		}
		j.wantEachDocumentOnce()
	})
	d.subtest(t, "killed at its first record, it still deletes that document", func(t *testing.T, d deployment) {
		j := newJob(t, strings.Replace(copyPipeline, "1ms", "1h", 1), d.URI)
		j.signalAfter(1, os.Kill).wantExit(-1)
		d.remove("shop.items", `{}`)
		alive := map[string]bool{}
		records := j.once()
		for _, r := range records {
			alive[string(r.Key)] = r.Op != "delete"
		}
		if len(alive) != copiedDocuments {
			t.Fatalf("the second run spoke of %d documents, want %d", len(alive), copiedDocuments)
		}
		for key, stays := range alive {
			if stays {
				t.Fatalf("document %s is left behind", key)
			}
		}
	})
}

// signalAfter starts the job and signals it once it has printed so many lines.
// It cannot be further than a pipe's capacity ahead of them.
func (j *job) signalAfter(lines int, signal os.Signal) *process {
	r, w, err := os.Pipe()
	must(j.t, err)
	p := j.spawn(w, "run")
	must(j.t, w.Close())
	output := bufio.NewReader(r)
	for range lines {
		_, err := output.ReadString('\n')
		must(j.t, err)
	}
	must(j.t, p.cmd.Process.Signal(signal))
	_, err = io.Copy(io.Discard, output)
	must(j.t, errors.Join(err, r.Close()))
	return p
}

func (j *job) wantEachDocumentOnce() {
	j.t.Helper()
	records, keys := parseRecords(j.t, j.read("archive.jsonl")), map[string]bool{}
	for _, r := range records {
		keys[string(r.Key)] = true
	}
	if len(records) != copiedDocuments || len(keys) != copiedDocuments {
		j.t.Errorf("the file has %d records with %d keys, want %d", len(records), len(keys), copiedDocuments)
	}
}

// A copy that outlasts the server's old versions reads its pages as of different
// times. The patches from that stretch must not be applied to rows that already have them.
func TestMongoCopyOutlastsItsSnapshot(t *testing.T) {
	t.Parallel()
	d := startMongo(t, servers.MongoOptions{ReplicaSet: 1, MongodArgs: []string{"--syncdelay", "1"}}, "minSnapshotHistoryWindowInSeconds=1")
	d.insert("shop.items", `{"_id": 1, "a": {"n": 0}}`)
	d.insert("shop.items", `{"_id": 2, "a": {"n": 0}}`)
	j := newJob(t, `
parallelism: 1
sources:
  shop: {type: mongodb, uri: %q, include: shop.*, emit: patches}
operators:
  whole: {type: cdc_merge, inputs: [shop], materialize: true, max_records: 1}
sinks:
  console: {type: print, inputs: [whole]}
`, d.URI)
	unblock := d.failPoint(d.primary(0), "failCommand", `{"failCommands": ["count"], "errorCode": 6}`)
	j.start().kill()
	unblock()

	d.update("shop.items", `{"_id": 1}`, `{"$set": {"a.n": 1}}`)
	d.update("shop.items", `{"_id": 1}`, `{"$unset": {"a": 1}}`)
	d.update("shop.items", `{"_id": 2}`, `{"$set": {"a.n": 1}}`)
	d.remove("shop.items", `{"_id": 2}`)
	d.awaitOldVersionsGone()
	wantRecords(t, j.once(), `read items {"_id":1}`, `update items {"_id":1}`, `delete items {"_id":2}`)
	d.update("shop.items", `{"_id": 1}`, `{"$set": {"b": 1}}`)
	wantRecords(t, j.once(), `update items {"_id":1,"b":1}`)
}

// awaitOldVersionsGone returns once the server can no longer read as of the time of the call.
func (d deployment) awaitOldVersionsGone() {
	seconds, increment := d.admin(`{"ping": 1}`).Lookup("operationTime").Timestamp()
	find := ejson(`{"find": "filler", "readConcern": {"level": "snapshot", "atClusterTime": {"$timestamp": {"t": %d, "i": %d}}}}`, seconds, increment)
	eventually(d.t, func() error {
		d.insert("other.filler", `{}`)
		if err := d.Client.Database("other").RunCommand(d.t.Context(), find).Err(); err == nil || !strings.Contains(err.Error(), "SnapshotTooOld") {
			return errors.Join(errors.New("the old versions are still there"), err)
		}
		return nil
	})
}
