package hudi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"streamctl/connectors/hudi/huditest"
	tables "streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/schema"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/objects/objectstest"
	"streamctl/internal/testkit"
)

var must = testkit.Must

var wantError = testkit.WantError

func newJob(t testing.TB, keys string) (*huditest.Driver, huditest.Table) {
	table := huditest.Memory(t)
	return jobOn(t, table, keys), table
}

func jobOn(t testing.TB, table huditest.Table, keys string) *huditest.Driver {
	return huditest.NewJob(t, Sink, fmt.Sprintf("path: %s\n%s", table.Store, keys)).On(table)
}

// play runs batches, and checks that each record that is rejected has the next of the reasons.
func play(t *testing.T, j *huditest.Driver, batches [][]engine.Record, reasons ...string) {
	t.Helper()
	j.Played = 0
	got, err := j.Run(nil, batches)
	must(t, err)
	wantReasons(t, got, reasons)
}

func wantReasons(t *testing.T, got, reasons []string) {
	t.Helper()
	if !slices.EqualFunc(got, reasons, strings.Contains) {
		t.Fatalf("rejected for\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(reasons, "\n"))
	}
}

func commits(lines ...string) (batches [][]engine.Record) {
	for _, batch := range lines {
		batches = append(batches, valuetest.Records(batch))
	}
	return batches
}

func TestAcceptance(t *testing.T) {
	for _, operation := range []string{"append", "upsert"} {
		t.Run(operation, func(t *testing.T) {
			enginetest.Sink(t, func(t *testing.T) enginetest.SinkCase {
				j, table := newJob(t, "commit_interval: 0s\noperation: "+operation)
				return enginetest.SinkCase{Sink: j.Sink, Seqs: func() (seqs []int64) {
					for _, row := range table.Rows("seq") {
						seqs = append(seqs, valuetest.JSON(row).Int())
					}
					slices.Sort(seqs) // A table has no order.
					return seqs
				}}
			})
		})
	}
}

func TestRecords(t *testing.T) {
	const declared = `schema: '{"type":"record","name":"r","fields":[{"name":"id","type":"long"},{"name":"v","type":["null","double"]}]}'`
	for name, c := range map[string]struct {
		keys                   string
		commits, rows, reasons []string
	}{
		"a row moves between partitions, and is deleted without its partition": {
			keys: "partition_by: [v]",
			commits: []string{
				"insert {\"id\":1} {\"id\":1,\"v\":\"a\"}\ninsert {\"id\":2} {\"id\":2,\"v\":\"a\"}",
				"update {\"id\":1} {\"id\":1,\"v\":\"b\"}\nupdate {\"id\":1} {\"id\":1,\"v\":\"c\"}\ndelete {\"id\":2}",
			},
			rows: []string{"1|c"},
		},
		"the partition is part of the key": {
			keys:    "key: [id, v]\npartition_by: [v]",
			commits: []string{"append - {\"id\":1,\"v\":\"a\"}\nappend - {\"id\":1,\"v\":\"b\"}", "delete - - {\"id\":1,\"v\":\"a\"}\ndelete {\"id\":1}"},
			rows:    []string{"1|b"}, reasons: []string{`lacks the key field "v"`},
		},
		"an update changes the key": {
			keys:    "key: v",
			commits: []string{`insert 1 {"id":1,"v":"a"}`, `update 1 {"id":1,"v":"b"} {"id":1,"v":"a"}`},
			rows:    []string{"1|b"},
		},
		"a key with no name, and its tombstone": {
			keys:    "operation: upsert",
			commits: []string{"append \"a\" {\"id\":1}\nappend \"b\" {\"id\":2}", "append \"a\" {\"id\":3}\nappend \"b\"\nappend - {\"id\":4}"},
			rows:    []string{"3|null"}, reasons: []string{"no key"},
		},
		"a row whose key field an operator has changed": {
			commits: []string{"insert {\"id\":1} {\"id\":101}\ninsert {\"id\":2} {\"id\":102}", `delete {"id":1}`},
			rows:    []string{"102|null"},
		},
		"bad keys": {
			keys:    "key: v",
			commits: []string{"append - {\"id\":1}\nappend - {\"id\":2,\"v\":null}\nappend - {\"id\":3,\"v\":\"\"}\nappend - {\"id\":4,\"v\":1.5}\nappend - {\"id\":5,\"v\":\"x\"}"},
			rows:    []string{"5|x"}, reasons: []string{`lacks the key field "v"`, `"v" is null or empty`, `"v" is null or empty`, `"v" is a fraction`},
		},
		"appended rows may share a key": {
			keys:    "operation: append\nkey: id\ncompact_after: 1",
			commits: []string{`append - {"id":1,"v":1}`, "append - {\"id\":1,\"v\":2}\nupdate {\"id\":1} {\"id\":1}\ndelete {\"id\":1}"},
			rows:    []string{"1|1", "1|2"}, reasons: []string{"only appended to", "only appended to"},
		},
		"a change of type, and names that cannot be columns": {
			commits: []string{`append - {"id":1,"v":"a"}`, "append - {\"id\":\"x\"}\nappend - {\"v\":5}\nappend - {\"a-b\":1}\nappend - {\"V\":1}\nappend - {\"_hoodie_x\":1}\nappend - [1]"},
			rows:    []string{"1|a"},
			reasons: []string{`field "id": the column is long`, `field "v": the column is string`, `field "a-b"`, `from the column "v"`, "Hudi's own", "not an object"},
		},
		"a rejected record adds no column": {
			commits: []string{"append - {\"id\":1}\nappend - {\"id\":true,\"v\":1}\nappend - {\"id\":2,\"v\":\"a\"}"},
			rows:    []string{"1|null", "2|a"}, reasons: []string{`field "id"`},
		},
		"null shows no type": {
			commits: []string{"append - {}\nappend - {\"v\":null}\nappend - {\"id\":1,\"v\":null}", `append - {"id":3,"v":7}`},
			rows:    []string{"1|null", "3|7", "null|null"}, reasons: []string{"no field"},
		},
		"a declared schema": {
			keys:    declared,
			commits: []string{"append - {\"id\":1,\"v\":2}\nappend - {\"v\":2}\nappend - {\"id\":2,\"w\":2}\nappend - {\"id\":3,\"v\":9007199254740993}"},
			rows:    []string{"1|2"}, reasons: []string{`field "id": the column cannot be null`, `field "w": the table has no such column`, "unchanged"},
		},
		"truncate is rejected": {commits: []string{"append - {\"id\":1}\ntruncate"}, rows: []string{"1|null"}, reasons: []string{"on_truncate"}},
		"truncate is ignored":  {keys: "on_truncate: ignore", commits: []string{"append - {\"id\":1}\ntruncate"}, rows: []string{"1|null"}},
		"truncate is applied": {
			keys:    "on_truncate: apply\npartition_by: [v]",
			commits: []string{"truncate", "append - {\"id\":1,\"v\":1}\nappend - {\"id\":2,\"v\":2}", "append - {\"id\":3,\"v\":3}\ntruncate\nappend - {\"id\":4,\"v\":1}"},
			rows:    []string{"4|1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			j, table := newJob(t, c.keys)
			play(t, j, commits(c.commits...), c.reasons...)
			huditest.Want(t, table.Rows("id", "v"), c.rows...)
		})
	}
}

func TestNothingIsWrittenOutsideItsTable(t *testing.T) {
	outer := huditest.Folder(t, t.TempDir())
	j := huditest.NewJob(t, Sink, fmt.Sprintf("path: %s/lake/{{table}}\npartition_by: [v]", outer.Store))
	var records []engine.Record
	for _, v := range []string{`"../x"`, `"a/b"`, `"50%"`, `null`, `"` + strings.Repeat("x", 300) + `"`} {
		records = append(records, valuetest.Record(`append - {"id":1,"v":`+v+`}`))
	}
	for _, name := range []string{"..", "../x", "t/inner", "", "other"} {
		records = append(records, engine.Record{Table: engine.Table{Name: name}, Value: valuetest.JSON(`{"id":1}`)})
	}
	play(t, j, [][]engine.Record{records}, `partition field "v"`, "cannot name", "cannot name", "cannot name", "has no table")
	var folders []string
	for _, name := range outer.Files("") {
		if !strings.Contains(name, "/.hoodie/") {
			folders = append(folders, filepath.ToSlash(filepath.Dir(name)))
		}
	}
	huditest.Want(t, slices.Compact(folders),
		"lake/other/v=__HIVE_DEFAULT_PARTITION__", "lake/t/v=..%2Fx", "lake/t/v=50%25", "lake/t/v=__HIVE_DEFAULT_PARTITION__", "lake/t/v=a%2Fb")
}

func TestTableTemplateUnderFixedPath(t *testing.T) {
	dir := t.TempDir()
	j := huditest.NewJob(t, Sink, fmt.Sprintf("path: %s\ntable: raw-{{table}}", dir))
	j.Commit(valuetest.Records(`append - {"id":1}`))
	table := huditest.Folder(t, filepath.Join(dir, "raw-t"))
	huditest.Want(t, table.Rows("id"), "1")
	if properties := string(table.File(".hoodie/hoodie.properties")); !strings.Contains(properties, "hoodie.table.name=raw_t\n") {
		t.Error(properties)
	}
}

func TestOldAndNewKeysAfterARestart(t *testing.T) {
	keys := func(first, end int) (records []engine.Record) {
		for id := first; id < end; id++ {
			records = append(records, valuetest.Record(fmt.Sprintf(`append - {"id":%d}`, id)))
		}
		return records
	}
	j, table := newJob(t, "key: id")
	j.Commit(keys(0, 200))
	j.Commit(keys(150, 250))
	if got := table.Rows("id"); len(got) != 250 || len(slices.Compact(got)) != 250 {
		t.Errorf("the table has %d rows, want 250 different ones", len(got))
	}
}

func TestRecordsSchemaGivesTheColumns(t *testing.T) {
	columns := []schema.Field{
		{Name: "id", Schema: &schema.Schema{Type: schema.Int16}},
		{Name: "price", Schema: &schema.Schema{Type: schema.Bytes, Name: schema.Decimal, Parameters: []schema.Parameter{{Name: "scale", Value: "2"}}}},
		{Name: "day", Schema: &schema.Schema{Type: schema.Int32, Name: schema.Date, Optional: true}},
	}
	record := func(fields int, row string) []engine.Record {
		return []engine.Record{{Value: valuetest.JSON(row), Schema: &schema.Schema{Type: schema.Struct, Fields: columns[:fields]}}}
	}
	j, table := newJob(t, "")
	play(t, j, [][]engine.Record{record(2, `{"id":1,"price":1.5}`), record(3, `{"id":2,"day":null}`), record(3, `{"id":3,"price":true}`)}, "decimal(38,2)")
	last := table.Commits()
	for _, part := range []string{`\"int\"`, `\"decimal\"`, `\"date\"`} {
		if commit := string(table.File(".hoodie/" + last[len(last)-1])); !strings.Contains(commit, part) {
			t.Errorf("the schema lacks %s: %s", part, commit)
		}
	}
}

func TestEditsThatDoNotFitTheTable(t *testing.T) {
	j, table := newJob(t, "key: id")
	j.Commit(valuetest.Records(`append - {"id":1,"v":1}`))
	for keys, want := range map[string]string{
		"table_type: copy_on_write": "its table_type is merge_on_read",
		"operation: append":         "only operation: upsert",
		"key: v":                    "its key is [id]",
		"partition_by: v":           "its partition_by is []",
		"buckets: 9":                "it has 4 buckets",
		declaring(`{"name":"v","type":"string"}`): `field "v": the column is long, and cannot become string`,
		declaring(`{"name":"w","type":"string"}`): `field "w": a new column must be nullable`,
	} {
		checker := jobOn(t, table, keys).Sink.Traits().Checker
		wantError(t, checker.Check(t.Context(), j.Task), want)
		_, err := jobOn(t, table, keys).Start(nil)
		wantError(t, err, want)
	}
	jobOn(t, table, declaring(`{"name":"w","type":["null","string"]}`)).Commit(valuetest.Records(`append - {"id":2,"w":"x"}`))
	huditest.Want(t, table.Rows("id", "v", "w"), "1|1|null", "2|null|x")
}

func TestSchemaFromARegistry(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "sesame" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, err := fmt.Fprintf(w, `{"schema": %q}`, `{"type":"record","name":"r","fields":[{"name":"id","type":"double"}]}`)
		must(t, err)
	}))
	defer registry.Close()
	j, table := newJob(t, "schema_url: "+strings.Replace(registry.URL, "//", "//me:sesame@", 1))
	j.Commit(valuetest.Records("append - {\"id\":1}\nappend - {\"id\":1.5}"))
	huditest.Want(t, table.Rows("id"), "1", "1.5")
	_, err := jobOn(t, table, "schema_url: "+registry.URL).Start(nil)
	wantError(t, err, "401")
}

func TestConfigProblems(t *testing.T) {
	for keys, want := range map[string]string{
		"path: s3://me:secret@b/t":                "no user",
		"path: lake/{table}":                      "double braces",
		"path: t\nschema: '\"long\"'":             "must be a record",
		"path: t\nkey: [a, a]":                    "twice",
		"path: t\npartition_by: a.b":              "column of its own",
		"path: t\noperation: append\nbuckets: 2":  "only with operation: upsert",
		"path: t\nschema_url: registry:8081/path": "expected an address",
	} {
		if got := configtest.Problems(Sink, keys); len(got) != 1 || !strings.Contains(got[0], want) || strings.Contains(got[0], "secret") {
			t.Errorf("%q gives %q, want %q", keys, got, want)
		}
	}
}

func TestOneCommitPerInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, table := newJob(t, "")
		requests := make(chan time.Time, 10)
		j.Task.RequestCheckpoint = func() { requests <- time.Now() }
		began := time.Now()
		p, err := j.Start(nil)
		must(t, err)
		for second := 5; second <= 400; second += 5 {
			time.Sleep(5 * time.Second)
			if second <= 150 {
				must(t, p.Add(valuetest.Record(`append - {"id":1}`)))
			}
			must(t, p.Checkpoint(false))
			if got, want := len(table.Commits()), min(second/60, 3); got != want {
				t.Fatalf("after %d s there are %d commits, want %d", second, got, want)
			}
		}
		must(t, errors.Join(p.Checkpoint(true), p.Close()))
		if got := len(table.Commits()); got != 3 || (<-requests).Sub(began) != time.Minute {
			t.Errorf("a stop with no new rows leaves %d commits, or no checkpoint was asked for in time", got)
		}
	})
}

func TestCheckpointsGoOnDuringCompaction(t *testing.T) {
	batches := huditest.Changes(3, 5, 5, true)
	j, table := newJob(t, "commit_interval: 0s\ncompact_after: 2")
	j.Commit(batches[0])
	compacting, release, requested := make(chan struct{}), make(chan struct{}), make(chan struct{})
	j.Task.RequestCheckpoint = func() { close(requested) }
	p, err := j.Start(faulty(func(c objectstest.Change, apply func() error) error {
		if strings.HasSuffix(c.Name, ".compaction.inflight") {
			close(compacting)
			<-release
		}
		return apply()
	}))
	must(t, err)
	must(t, errors.Join(p.Add(batches[1]...), p.Checkpoint(false)))
	<-compacting
	must(t, errors.Join(p.Add(batches[2]...), p.Checkpoint(false)))
	huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(batches[:2])...)
	close(release)
	<-requested
	must(t, errors.Join(p.Checkpoint(false), p.Close()))
	huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(batches)...)
}

func TestFileCountsLevelOff(t *testing.T) {
	for name, keys := range map[string]string{"upsert merge_on_read": "buckets: 1", "append copy_on_write": "table_type: copy_on_write", "append merge_on_read": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			commits := 500
			if strings.HasPrefix(name, "append") {
				commits = 140
			}
			batches := huditest.Changes(commits, 2, 50, strings.HasPrefix(name, "upsert"))
			j, table := newJob(t, keys)
			p, err := j.Start(nil)
			must(t, err)
			var counts []int
			for end := 1; end <= commits; end++ {
				must(t, p.Play(batches[:end]))
				counts = append(counts, len(table.Files("")))
			}
			must(t, p.Close())
			if early, late := slices.Max(counts[:90]), slices.Max(counts[90:]); late > early+10 {
				t.Errorf("the table had at most %d files at first, and %d later", early, late)
			}
			huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(batches)...)
		})
	}
}

// With next to no memory, every sort goes through its file, and the index holds no keys.
func TestBatchesLargerThanMemory(t *testing.T) {
	for _, upserts := range []bool{true, false} {
		batches := huditest.Changes(3, 1500, 1000, upserts)
		j, table := newJob(t, "partition_by: [city]\ncompact_after: 2")
		p, err := j.Start(nil)
		must(t, err)
		w, _ := p.Committer.(*writer)
		w.tables.options.SortMemory, w.tables.options.Index = 8<<10, tables.NewKeyIndex(0)
		must(t, errors.Join(p.Play(batches), p.Close()))
		huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(batches)...)
	}
}

// The samples are a batch and its blob as a checkpoint holds them.
func TestStoredBatches(t *testing.T) {
	restore := func(sample, blobSample, keys string) (*huditest.Driver, huditest.Table) {
		j, table := newJob(t, keys)
		state, err := os.ReadFile(sample)
		must(t, err)
		spooled, err := os.ReadFile(blobSample)
		must(t, err)
		blob, err := j.Stored.Blobs.Create(t.Context())
		must(t, err)
		_, err = blob.Write(spooled)
		must(t, err)
		sealed, err := blob.Seal()
		must(t, err)
		j.Stored.State, j.Stored.Held = state, append(j.Stored.Held, sealed)
		return j, table
	}
	j, table := restore("testdata/batch-v2.json", "testdata/spool-v2.bin", "")
	_, err := j.Start(nil)
	wantError(t, err, "deleted or moved since commit 20261225114616482")
	j.Stored.AcceptGap = true
	j.Commit()
	huditest.Want(t, table.Rows("id", "v", "w"), "3|b|true")

	// It has a column that widens, one that is untyped, and deletes of both rows as of a time between them.
	j, table = restore("testdata/batch-v3.json", "testdata/spool-v3.bin", "order_by: v")
	j.Commit()
	huditest.Want(t, table.Rows("id", "v"), "2|2.5")

	_, err = decodeBatch([]byte(`{"version": 4}`))
	wantError(t, err, "format 4")
}

func TestStoredBatchOfATakeover(t *testing.T) {
	sample, err := os.ReadFile("testdata/batch-v3-takeover.json")
	must(t, err)
	b, err := decodeBatch(sample)
	must(t, err)
	if again, err := json.Marshal(b); err != nil || string(again) != strings.TrimSpace(string(sample)) {
		t.Errorf("it came back as %s, %v", again, err)
	}
}

func FuzzReadSpool(f *testing.F) {
	spooled, err := os.ReadFile("testdata/spool-v2.bin")
	must(f, err)
	f.Add(spooled)
	f.Fuzz(func(t *testing.T, data []byte) {
		total := 0
		err := readSpool(strings.NewReader(string(data)), int64(len(data)), func(e *entry) error {
			total += len(e.partition) + len(e.key) + len(e.data)
			return nil
		})
		if err == nil && total > len(data) {
			t.Errorf("%d bytes gave %d", len(data), total)
		}
	})
}

func TestTableOfDeadLettersIsPrivate(t *testing.T) {
	dir := t.TempDir()
	j := huditest.NewJob(t, Sink, "path: "+dir)
	j.Task.GetsLetters = true
	j.Commit(valuetest.Records(`append - {"id":1}`))
	files, err := filepath.Glob(filepath.Join(dir, "*.parquet"))
	if must(t, err); len(files) != 1 {
		t.Fatalf("the files are %v", files)
	}
	info, err := os.Stat(files[0])
	if must(t, err); info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the file has the mode %v", info.Mode())
	}
}
