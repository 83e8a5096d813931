//go:build e2e

package e2e

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"streamctl/checkpoint/stores"
	"streamctl/checkpoint/stores/storetest"
	"streamctl/e2e/internal/servers"
	"streamctl/internal/objects"
	_ "streamctl/internal/objects/cloud"
	"streamctl/internal/objects/objectstest"
)

func bucketLocation(t *testing.T, url string) objects.Location {
	t.Helper()
	location, err := objects.Parse(url, "")
	must(t, err)
	return location
}

func openBucket(t *testing.T, s3 *servers.S3, folder string) objects.Store {
	t.Helper()
	store, err := objects.Open(t.Context(), bucketLocation(t, s3.URL(folder)), objects.DiskOptions{})
	must(t, err)
	return store
}

// The parts of TestBucket spend most of their time waiting for a lock, so they run side by side.
func TestBucket(t *testing.T) {
	t.Parallel()
	s3 := sharedS3(t)
	t.Run("wrong key", func(t *testing.T) {
		const secret = "not-the-secret"
		j := newJob(t, bucketPipeline, 1, s3.URL("denied"), 1, 1)
		j.env = []string{"AWS_SECRET_ACCESS_KEY=" + secret}
		if p := j.wantFailure("checkpoint store s3://streamctl/denied", "403", "check the credentials"); strings.Contains(p.stderr.String(), secret) {
			t.Error("the log holds the secret")
		}
	})
	for name, test := range map[string]func(*testing.T, *servers.S3){
		"objects": func(t *testing.T, s3 *servers.S3) { objectstest.Contract(t, openBucket(t, s3, "objects")) },
		"store":   testBucketStoreContract, "kills": testBucketKills, "pause": testBucketPause, "faults": testBucketFaults,
		"positions": testBucketPositions,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s3)
		})
	}
}

func testBucketStoreContract(t *testing.T, s3 *servers.S3) {
	storetest.Contract(t, func(t *testing.T) storetest.Subject {
		location := bucketLocation(t, s3.URL(t.Name()))
		return storetest.Subject{Files: openBucket(t, s3, t.Name()), Open: func(retain int) *stores.Store {
			return stores.NewBucket(location, retain, slog.New(slog.DiscardHandler))
		}}
	})
}

// The operator gives each checkpoint blobs, and the file shows any record that is lost or repeated.
const bucketPipeline = `
parallelism: %d
checkpoint: {store: %q, interval: 20ms}
sources:
  orders: {type: generate, count: %d, rate: %d, keys: 50}
operators:
  whole: {type: cdc_merge, inputs: [orders], materialize: true}
sinks:
  archive: {type: file, inputs: [orders], path: out.jsonl}
  rows: {type: file, inputs: [whole], path: rows.jsonl}
`

const bucketRecords, bucketRate, bucketFullSpeed = 20_000, 200, 1_000_000

// finishBucketJob runs the job to its end, and compares its file with that of an undisturbed run.
func finishBucketJob(t *testing.T, j *job, url string) {
	t.Helper()
	j.rewrite(bucketPipeline, 2, url, bucketRecords, bucketFullSpeed)
	j.once()
	calm := newJob(t, bucketPipeline, 2, "store", bucketRecords, bucketFullSpeed)
	calm.once()
	got, want := slices.Sorted(strings.Lines(j.read("out.jsonl"))), slices.Sorted(strings.Lines(calm.read("out.jsonl")))
	if len(want) != bucketRecords || !slices.Equal(got, want) {
		t.Errorf("the file has %d records, which are not the %d of an undisturbed run", len(got), len(want))
	}
}

// awaitBucketCheckpoints waits until the job has stored n more.
func awaitBucketCheckpoints(p *process, n int) {
	const stored = "checkpoint stored"
	goal := strings.Count(p.stderr.String(), stored) + n
	p.await(func() error {
		if got := strings.Count(p.stderr.String(), stored); got < goal {
			return fmt.Errorf("%d checkpoints are stored, want %d", got, goal)
		}
		return nil
	})
}

func testBucketKills(t *testing.T, s3 *servers.S3) {
	url, random := s3.URL("kills"), rand.New(rand.NewPCG(1, 0))
	j := newJob(t, "")
	for range 12 {
		j.rewrite(bucketPipeline, 1+random.IntN(4), url, bucketRecords, bucketRate)
		p := j.spawn(nil, "run", "--log-level", "debug")
		// Some kills hit the start-up, and most the running job.
		awaitBucketCheckpoints(p, random.IntN(4))
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		p.kill()
	}
	finishBucketJob(t, j, url)
	files, err := openBucket(t, s3, "kills").List(t.Context(), "main")
	must(t, err)
	// Three checkpoints, each with a manifest and at most four blobs, and the folder of owners.
	if len(files) > 3*5+1 {
		t.Errorf("the store holds %v", files)
	}
}

func testBucketPause(t *testing.T, s3 *servers.S3) {
	const pipeline = `
checkpoint: {store: %q, interval: 50ms}
sources:
  orders: {type: generate, rate: 20, count: 100000}
sinks:
  console: {type: print, inputs: [orders]}
`
	j := newJob(t, pipeline, s3.URL("pause"))
	first := j.start()
	j.wantFailure("is in use by another process", fmt.Sprint("process ", first.cmd.Process.Pid))
	must(t, first.cmd.Process.Signal(syscall.SIGSTOP))
	second := j.start("--log-level", "debug")
	must(t, first.cmd.Process.Signal(syscall.SIGCONT))
	first.wantExit(1)
	first.awaitLog("another process has taken it over")
	awaitBucketCheckpoints(second, 2)
	second.drain()
	if third := j.start(); strings.Contains(third.stderr.String(), "waiting") {
		t.Error("a clean stop did not release the lock")
	}
}

func testBucketPositions(t *testing.T, s3 *servers.S3) {
	// Each line is a patch, which shows whether the operator's state has come back with the position.
	j := newJob(t, `
checkpoint: {store: %q}
sources:
  recorded: {type: file, paths: oplog.jsonl}
operators:
  changes: {type: convert, inputs: [recorded], from: mongodb_oplog}
  whole: {type: cdc_merge, inputs: [changes], materialize: true, max_wait: 1m}
sinks:
  console: {type: print, inputs: [whole]}
`, s3.URL("positions"))
	var oplog string
	add := func(op, change string) {
		oplog += fmt.Sprintf(`{"op":%q,"ns":"shop.items","o":%s,"o2":{"_id":1},"ts":{"$timestamp":{"t":1,"i":%d}},"t":1,"v":2}`+"\n", op, change, len(oplog)+1)
		must(t, os.WriteFile(j.path("oplog.jsonl"), []byte(oplog), 0o600))
	}
	want := func(command, part string) {
		t.Helper()
		words := strings.Fields(command)
		if got := strings.Join(strings.Fields(positionsCommand(j, words[0], words[1:]...)), " "); !strings.Contains(got, part) {
			t.Fatalf("checkpoint %s printed %q, which lacks %q", command, got, part)
		}
	}
	want("list", "There is no checkpoint in s3://streamctl/positions.")
	add("i", `{"_id":1}`)
	j.once()
	want("save --savepoint first", "as first")
	add("u", `{"$v":2,"diff":{"i":{"a":1}}}`)
	add("u", `{"$v":2,"diff":{"i":{"b":2}}}`)
	wantRecords(t, j.once(), `update items {"_id":1,"a":1,"b":2}`)
	want("show", "line 4")
	want("show --savepoint first", "line 2")
	want("restore --savepoint first --yes", "rewinds")
	want("set --to +1 --yes", "skips 1")
	wantRecords(t, j.once(), `update items {"_id":1,"b":2}`)

	want("reset --yes", "whole loses its state")
	want("undo --yes", "exactly as it was")
	add("u", `{"$v":2,"diff":{"i":{"c":3}}}`)
	wantRecords(t, j.once(), `update items {"_id":1,"b":2,"c":3}`)
	want("reset --yes", "Stored")
	wantRecords(t, j.once(), `insert items {"_id":1,"a":1,"b":2,"c":3}`)

	want("list", "BYTES first ")
	want("delete --savepoint first", "Deleted")
	for _, folder := range []string{"savepoint-first", "savepoint-first/owners"} {
		left, err := openBucket(t, s3, "positions").List(t.Context(), folder)
		must(t, err)
		if slices.ContainsFunc(left, func(e objects.Entry) bool { return !e.Folder }) {
			t.Errorf("%s still holds %v", folder, left)
		}
	}
	want("save --savepoint first", "as first")
	want("show --savepoint first", "line 5")
}

// testBucketFaults puts a proxy before the server.
func testBucketFaults(t *testing.T, s3 *servers.S3) {
	var down, careless atomic.Bool
	target, err := url.Parse(s3.Endpoint)
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case careless.Load() && r.Method == http.MethodPut:
			w.WriteHeader(http.StatusOK)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	store := strings.Replace(s3.URL("faults"), s3.Endpoint, proxy.URL, 1)
	j := newJob(t, bucketPipeline, 2, store, bucketRecords, bucketRate)
	j.env = []string{"AWS_MAX_ATTEMPTS=1"}

	careless.Store(true)
	j.wantFailure("ignores conditional writes")
	careless.Store(false)

	p := j.start("--log-level", "debug")
	down.Store(true)
	p.awaitLog("the job failed; trying again")
	p.awaitLog("main/owners: the server answered 503")
	p.awaitLog("failures=3")
	down.Store(false)
	awaitBucketCheckpoints(p, 2)
	p.drain()
	finishBucketJob(t, j, store)

	j.rewrite(bucketPipeline, 1, strings.Replace(store, s3.Bucket, "absent", 1), 1, 1)
	j.wantFailure("there is no bucket absent")
}
