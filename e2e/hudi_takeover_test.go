//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"streamctl/connectors/hudi"
	"streamctl/connectors/hudi/huditest"
	"streamctl/e2e/internal/hudiread"
	"streamctl/e2e/internal/servers"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
)

// connectRun is a start of Hudi's Connect sink, as testdata/HudiConnectSink.java plays it.
type connectRun struct {
	Properties map[string]string
	Commits    []connectCommit
}

// connectCommit has rows in Avro's JSON, which are the next messages of partition 0.
type connectCommit struct {
	Schema     string
	Rows       []string
	Unfinished bool
}

func runConnectSink(t *testing.T, runs []connectRun) {
	java, err := servers.Java(t.Context(), "org.apache.hudi:hudi-java-client:0.15.0", "org.apache.hadoop:hadoop-client:2.10.2",
		"org.apache.avro:avro:1.11.3", "org.apache.parquet:parquet-avro:1.13.1", "com.esotericsoftware:kryo-shaded:4.0.2")
	requireStarted(t, err)
	dir := t.TempDir()
	script, err := json.Marshal(runs)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "runs.json"), script, 0o600))
	var output bytes.Buffer
	// Without the last option, Hudi attaches to its own JVM to measure objects, which takes seconds.
	cmd := java.Command(t.Context(), "-Djava.io.tmpdir="+dir, "-Djol.skipHotspotSAAttach=true", "testdata/HudiConnectSink.java", filepath.Join(dir, "runs.json"))
	cmd.Stdout, cmd.Stderr = &output, &output
	wait, err := servers.Spawn(cmd)
	must(t, err)
	if err := wait(); err != nil {
		t.Fatalf("%v\n%s", err, output.Bytes()[max(0, output.Len()-6000):])
	}
}

// takeover is a table of the connector's, and what comes of appending to it.
type takeover struct {
	name string
	// properties are pairs that add to those of a copy-on-write table with the key id and folders by city.
	properties []string
	commits    []connectCommit
	// keys are the sink's, and rows what it is given, as JSON.
	keys string
	rows []string
	// resumed is what the connector commits once it has the table back. The sink then adds the row z.
	resumed []connectCommit

	refusal string
	columns string
	want    []string
}

const hoodieWrite = "hoodie.datasource.write."

func (k *takeover) run(dir string, commits []connectCommit) connectRun {
	run := connectRun{Commits: commits, Properties: map[string]string{
		"hoodie.base.path": dir, "hoodie.table.name": "orders", "hoodie.embed.timeline.server": "false",
		hoodieWrite + "recordkey.field": "id", hoodieWrite + "partitionpath.field": "city",
	}}
	for pair := range slices.Chunk(k.properties, 2) {
		run.Properties[pair[0]] = pair[1]
	}
	return run
}

// orderSchema has fields between id and city, each as its name, a space and the rest of its JSON from the type on.
func orderSchema(fields ...string) string {
	var members []string
	for _, field := range slices.Concat([]string{`id "string"`}, fields, []string{`city "string"`}) {
		name, rest, _ := strings.Cut(field, " ")
		members = append(members, fmt.Sprintf(`{"name": %q, "type": %s}`, name, rest))
	}
	return `{"type": "record", "name": "order", "namespace": "shop", "fields": [` + strings.Join(members, ",") + "]}"
}

func orderCommit(schema, id, fields string) connectCommit {
	return connectCommit{Schema: schema, Rows: []string{fmt.Sprintf(`{"id":%q,%s,"city":"oslo"}`, id, fields)}}
}

func takeovers() []takeover {
	plain := orderSchema(`qty "int"`, `note ["null", "string"], "default": null`)
	order := func(n int) connectCommit {
		return orderCommit(plain, fmt.Sprint("k", n), fmt.Sprintf(`"qty":%d,"note":{"string":"gift"}`, n))
	}
	unfinished := order(9)
	unfinished.Unfinished = true
	added := []string{`{"id":"a","qty":7,"note":null,"city":"oslo"}`, `{"id":"b","qty":8,"note":null,"city":"a/b"}`}
	one := func(field, text string) []connectCommit {
		return []connectCommit{orderCommit(orderSchema(field), "k0", text)}
	}
	mergeOnRead := []string{"hoodie.table.type", "MERGE_ON_READ", "hoodie.compact.inline.max.delta.commits", "2"}
	byDay := []string{hoodieWrite + "partitionpath.field", "ts", "hoodie.keygen.timebased.timestamp.type", "EPOCHMILLISECONDS", "hoodie.keygen.timebased.output.dateformat", "yyyy-MM-dd"}
	changing := []connectCommit{
		orderCommit(orderSchema(`qty "int"`, `old "string"`, `state {"type": "enum", "name": "state", "symbols": ["OPEN"]}`), "k0", `"qty":1,"old":"x","state":"OPEN"`),
		orderCommit(orderSchema(`tag "string", "default": "none"`, `state {"type": "enum", "name": "state", "symbols": ["PAID", "OPEN"]}`, `qty "long"`), "k1", `"tag":"t","state":"PAID","qty":2`),
	}
	return []takeover{
		{
			name: "an unfinished commit", commits: []connectCommit{order(0), unfinished}, rows: added, resumed: []connectCommit{order(1)},
			columns: "id qty note _hoodie_partition_path", want: []string{"a|7|null|oslo", "b|8|null|a/b", "k0|0|gift|oslo", "k1|1|gift|oslo", "z|0|null|oslo"},
		},
		{
			name: "a scheduled compaction", properties: mergeOnRead, commits: []connectCommit{order(0), order(1), order(2), unfinished}, rows: added, resumed: []connectCommit{order(3)},
			columns: "id qty note", want: []string{"a|7|null", "b|8|null", "k0|0|gift", "k1|1|gift", "k2|2|gift", "k3|3|gift", "z|0|null"},
		},
		{
			name: "only idle commits left", rows: added[:1], commits: append([]connectCommit{order(0)}, make([]connectCommit, 5)...),
			properties: []string{"hoodie.table.type", "MERGE_ON_READ", "hoodie.compact.inline.max.delta.commits", "99", "hoodie.cleaner.commits.retained", "1", "hoodie.keep.min.commits", "2",
				"hoodie.keep.max.commits", "3", "hoodie.commits.archival.batch", "1"},
			columns: "id qty note", want: []string{"a|7|null", "k0|0|gift"},
		},
		{
			name: "a decimal in bytes", commits: one(`qty {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}`, `"qty":"\u0007"`),
			keys: "schema: '" + orderSchema(`qty {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}`) + "'", rows: []string{`{"id":"a","qty":-9,"city":"oslo"}`},
			columns: "id qty", want: []string{"a|-9.00", "k0|0.07"},
		},
		{
			name: "a schema that has changed", properties: append([]string{hoodieWrite + "schema.allow.auto.evolution.column.drop", "true"}, mergeOnRead...),
			commits: changing, rows: []string{`{"id":"a","tag":"u","state":"OPEN","qty":5000000000,"city":"oslo"}`},
			columns: "id tag state qty", want: []string{"a|u|OPEN|5000000000", "k0|none|OPEN|1", "k1|t|PAID|2"},
		},
		{
			name: "a record that is used twice", rows: []string{`{"id":"a","from":{"zip":3},"to":{"zip":4,"floor":5},"city":"oslo"}`},
			commits: []connectCommit{orderCommit(orderSchema(`from {"type": "record", "name": "place", "fields": [{"name": "zip", "type": "int"}]}`, `to "place"`), "k0", `"from":{"zip":1},"to":{"zip":2}`)},
			columns: "from to", want: []string{`{"zip":1}|{"zip":2,"floor":null}`, `{"zip":3}|{"zip":4,"floor":5}`},
		},
		{
			name: "escaped folders in Hive's style", commits: []connectCommit{order(0)}, rows: added, resumed: []connectCommit{{Schema: plain, Rows: added[1:]}},
			properties: []string{hoodieWrite + "hive_style_partitioning", "true", hoodieWrite + "partitionpath.urlencode", "true", "hoodie.partition.metafile.use.base.format", "true"},
			columns:    "id _hoodie_partition_path", want: []string{"a|city=oslo", "b|city=a%2Fb", "b|city=a%2Fb", "k0|city=oslo", "z|city=oslo"},
		},
		{
			name: "times in keys and folders", keys: "key: [id, at]", rows: []string{`{"id":"a","at":"1970-01-01T00:00:02Z","day":"1970-01-02","city":"oslo"}`},
			properties: []string{hoodieWrite + "recordkey.field", "id,at", hoodieWrite + "partitionpath.field", "day:simple,at:simple", hoodieWrite + "keygenerator.class", "org.apache.hudi.keygen.CustomAvroKeyGenerator"},
			commits:    []connectCommit{orderCommit(orderSchema(`at {"type": "long", "logicalType": "timestamp-millis"}`, `day {"type": "int", "logicalType": "date"}`), "k0", `"at":1000,"day":1`)},
			columns:    "_hoodie_record_key _hoodie_partition_path", want: []string{"id:a,at:2000|1970-01-02/2000", "id:k0,at:1000|1970-01-02/1000"},
		},
		{
			name: "nested keys and folders", keys: "key: [user.n]", rows: []string{`{"id":"a","user":{"n":2,"land":"se"},"city":"oslo"}`},
			properties: []string{hoodieWrite + "recordkey.field", "user.n", hoodieWrite + "partitionpath.field", "user.land"},
			commits:    one(`user {"type": "record", "name": "user", "fields": [{"name": "n", "type": "int"}, {"name": "land", "type": "string"}]}`, `"user":{"n":1,"land":"no"}`),
			columns:    "_hoodie_record_key _hoodie_partition_path", want: []string{"1|no", "2|se"},
		},
		{
			name: "a nested key that is not named", properties: []string{hoodieWrite + "recordkey.field", "user.n"}, refusal: `a field within "user"`,
			commits: one(`user {"type": "record", "name": "user", "fields": [{"name": "n", "type": "int"}]}`, `"user":{"n":1}`),
		},
		{
			name: "a timestamp key generator", properties: append([]string{hoodieWrite + "keygenerator.type", "TIMESTAMP"}, byDay...),
			commits: one(`ts "long"`, `"ts":1767261600000`), refusal: "timestamp key generator",
		},
		{name: "upserts", commits: []connectCommit{order(0)}, keys: "operation: upsert", refusal: "only operation: append"},
	}
}

func TestHudiTakeover(t *testing.T) {
	t.Parallel()
	c := &hudiCases{t: t}
	c.connectorsOwn()
	// hudi-rs knows neither the connector's payload class, which merges as the usual one does, nor nested partition fields.
	known := strings.NewReplacer(".HoodieAvroPayload", ".OverwriteWithLatestAvroPayload", "fields=user.land", "fields=city")
	for _, q := range c.queries {
		name := filepath.Join(q.Path, ".hoodie/hoodie.properties")
		text, err := os.ReadFile(name)
		must(t, err)
		must(t, os.WriteFile(name, []byte(known.Replace(string(text))), 0o600))
	}
	c.verify(hudiread.Rust(t.Context(), nil, c.queries...))
}

// connectorsOwn takes over tables that Hudi's Java client has written, and gives some of them back to it.
func (c *hudiCases) connectorsOwn() {
	cases, root := takeovers(), c.t.TempDir()
	folder := func(i int) string { return filepath.Join(root, fmt.Sprint(i)) }
	var first, second []connectRun
	for i, k := range cases {
		if first = append(first, k.run(folder(i), k.commits)); k.resumed != nil {
			second = append(second, k.run(folder(i), k.resumed))
		}
	}
	runConnectSink(c.t, first)
	for i, k := range cases {
		if c.t.Run("taking over "+k.name, func(t *testing.T) { k.takeOver(t, folder(i)) }) && k.refusal == "" {
			c.want("the connector's table with "+k.name, hudiread.Query{Path: folder(i)}, strings.Fields(k.columns), k.want...)
		}
	}
	runConnectSink(c.t, second)
	for i, k := range cases {
		if k.resumed != nil {
			appendAt(c.t, takeoverJob(c.t, folder(i), ""), committedRows(k.commits)+len(k.rows)+committedRows(k.resumed), `{"id":"z","qty":0,"city":"oslo"}`)
		}
	}
}

func committedRows(commits []connectCommit) (n int) {
	for _, commit := range commits {
		if !commit.Unfinished {
			n += len(commit.Rows)
		}
	}
	return n
}

func takeoverJob(t *testing.T, dir, keys string) *huditest.Driver {
	if !strings.Contains(keys, "operation") {
		keys += "\noperation: append"
	}
	j := huditest.NewJob(t, hudi.Sink, fmt.Sprintf("path: %s\nabandoned_after: 0s\n%s", dir, keys))
	j.Task.Repeatable = true
	return j
}

// appendAt checks that a job would start at an offset, and commits rows from there.
func appendAt(t *testing.T, j *huditest.Driver, next int, rows ...string) {
	t.Helper()
	keeper := j.Sink.Traits().Positions
	got, err := keeper.Positions(t.Context(), j.Task, "source", []string{"orders/0"})
	if must(t, err); !maps.Equal(got, map[string]uint64{"orders/0": uint64(next)}) {
		t.Errorf("the table's offsets are %v, want %d", got, next)
	}
	var records []engine.Record
	for i, row := range rows {
		records = append(records, engine.Record{Value: valuetest.JSON(row), Origin: engine.Origin{Topic: "orders", Split: "orders/0", Position: uint64(next + i)}})
	}
	j.Commit(records)
}

func (k *takeover) takeOver(t *testing.T, dir string) {
	j, table := takeoverJob(t, dir, k.keys), huditest.Folder(t, dir)
	if k.refusal != "" {
		files := table.Files("")
		_, err := j.Start(nil)
		testkit.WantError(t, err, k.refusal)
		huditest.Want(t, table.Files(""), files...)
		return
	}
	appendAt(t, j, committedRows(k.commits), k.rows...)
}
