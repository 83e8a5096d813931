//go:build e2e

package e2e

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"streamctl/connectors/hudi"
	"streamctl/connectors/hudi/huditest"
	"streamctl/e2e/internal/hudiread"
	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

// hudiCases are tables that the sink has written in this process, and what a reader must find in them.
// They are read all at once, because a reader is slow to start.
type hudiCases struct {
	t *testing.T
	// crashStride says how many of the tables that crashes leave are read: one in so many.
	crashStride int
	names       []string
	queries     []hudiread.Query
	checks      []func(*testing.T, hudiread.Table)
}

func TestHudiReadByRust(t *testing.T) {
	t.Parallel()
	c := newHudiCases(t, 2)
	c.oddPartitions(false)
	c.verify(hudiread.Rust(t.Context(), nil, c.queries...))
}

func TestHudiReadBySpark(t *testing.T) {
	t.Parallel()
	if !hudiread.SparkWanted() {
		t.Skip(hudiread.SparkVariable + " is not set")
	}
	for _, release := range hudiread.SparkReleases {
		t.Run(release, func(t *testing.T) {
			c := newHudiCases(t, 9)
			c.oddPartitions(strings.HasPrefix(release, "1."))
			c.connectorsOwn()
			c.verify(hudiread.Spark(t.Context(), release, c.queries...))
		})
	}
}

func newHudiCases(t *testing.T, crashStride int) *hudiCases {
	c := &hudiCases{t: t, crashStride: crashStride}
	for _, tableType := range []string{"merge_on_read", "copy_on_write"} {
		c.history(tableType, true, "partition_by: [city]")
		c.history(tableType, false, "")
		c.emptied(tableType)
		c.types(tableType)
		c.widened(tableType)
		c.ordered(tableType)
		c.crashes(tableType)
	}
	if vectors := os.Getenv("STREAMCTL_VECTORS"); vectors != "" {
		c.sparksOwn(filepath.Join(vectors, "hudi"))
	}
	return c
}

func (c *hudiCases) verify(tables []hudiread.Table, err error) {
	requireStarted(c.t, err)
	for i, table := range tables {
		c.t.Run(c.names[i], func(t *testing.T) {
			must(t, table.Err)
			c.checks[i](t, table)
		})
	}
}

func (c *hudiCases) add(name string, q hudiread.Query, check func(*testing.T, hudiread.Table)) {
	c.names, c.queries, c.checks = append(c.names, name), append(c.queries, q), append(c.checks, check)
}

func (c *hudiCases) want(name string, q hudiread.Query, columns []string, rows ...string) {
	c.add(name, q, func(t *testing.T, table hudiread.Table) { huditest.Want(t, hudiLines(table, columns...), rows...) })
}

// hudiLines returns rows as huditest gives them, with what is not text as JSON.
func hudiLines(table hudiread.Table, columns ...string) (lines []string) {
	for _, row := range table.Rows {
		cells := make([]string, len(columns))
		for i, column := range columns {
			if cells[i] = "null"; row[column] != nil && json.Unmarshal(row[column], &cells[i]) != nil {
				cells[i] = string(row[column])
			}
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	slices.Sort(lines)
	return lines
}

func (c *hudiCases) job(format string, args ...any) (*huditest.Driver, string) {
	dir := filepath.Join(c.t.TempDir(), "items")
	return huditest.NewJob(c.t, hudi.Sink, fmt.Sprintf("path: %s\n", dir)+fmt.Sprintf(format, args...)), dir
}

// copy returns a query of the table as it is now. Hudi 1.x takes the time of a commit's file for that of its end.
func (c *hudiCases) copy(dir string) hudiread.Query {
	to := filepath.Join(c.t.TempDir(), "items")
	must(c.t, os.CopyFS(to, os.DirFS(dir)))
	timeline, err := os.ReadDir(filepath.Join(dir, ".hoodie"))
	if !errors.Is(err, fs.ErrNotExist) {
		must(c.t, err)
	}
	for _, entry := range timeline {
		info, err := entry.Info()
		must(c.t, err)
		must(c.t, os.Chtimes(filepath.Join(to, ".hoodie", entry.Name()), time.Time{}, info.ModTime()))
	}
	return hudiread.Query{Path: to}
}

// history goes through an added column, compaction, cleaning and archival.
func (c *hudiCases) history(tableType string, upserts bool, keys string) {
	name := fmt.Sprintf("%s upserts=%t ", tableType, upserts)
	batches := huditest.Changes(27, 20, 30, upserts)
	j, dir := c.job("table_type: %s\nretain_commits: 3\n%s", tableType, keys)
	j.Commit(batches[:4]...)
	c.want(name+"with an added column", c.copy(dir), huditest.Columns, huditest.Model(batches[:4])...)
	j.Commit(batches[4])
	compacted := c.copy(dir)
	compacted.ReadOptimized = true
	c.want(name+"read-optimized after compaction", compacted, huditest.Columns, huditest.Model(batches[:5])...)

	table := huditest.Folder(c.t, dir)
	first := table.Commits()[0]
	j.Commit(batches[5:26]...)
	commits := table.Commits()
	j.Commit(batches[26])
	if commits[0] == first {
		c.t.Fatal("nothing was archived")
	}
	asOf, _, _ := strings.Cut(commits[len(commits)-1], ".")
	c.want(name+"after archival", hudiread.Query{Path: dir}, huditest.Columns, huditest.Model(batches)...)
	c.want(name+"as of an earlier commit", hudiread.Query{Path: dir, AsOf: asOf}, huditest.Columns, huditest.Model(batches[:26])...)
}

// emptied has base files with no rows.
func (c *hudiCases) emptied(tableType string) {
	columns := []string{"id", "n"}
	j, dir := c.job("table_type: %s\nbuckets: 1\ncompact_after: 2\non_truncate: apply", tableType)
	j.Commit(valuetest.Records(`insert {"id":1} {"id":1,"n":1}`), valuetest.Records(`delete {"id":1}`))
	c.want(tableType+" with every row deleted", c.copy(dir), columns)
	j.Commit(valuetest.Records(`insert {"id":1} {"id":1,"n":2}`))
	c.want(tableType+" with a row inserted again", c.copy(dir), columns, "1|2")
	j.Commit(valuetest.Records("insert {\"id\":2} {\"id\":2,\"n\":3}\ntruncate\ninsert {\"id\":3} {\"id\":3,\"n\":4}"))
	c.want(tableType+" truncated", c.copy(dir), columns, "3|4")
}

const hudiTypesSchema = `{"type": "record", "name": "r", "fields": [
	{"name": "id", "type": "int"},
	{"name": "flag", "type": "boolean"},
	{"name": "ratio", "type": "float"},
	{"name": "price", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}]},
	{"name": "day", "type": {"type": "int", "logicalType": "date"}},
	{"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
	{"name": "sent", "type": {"type": "long", "logicalType": "timestamp-millis"}},
	{"name": "strict", "type": {"type": "array", "items": "long"}},
	{"name": "loose", "type": ["null", {"type": "array", "items": ["null", "string"]}]},
	{"name": "scores", "type": {"type": "map", "values": ["null", "double"]}},
	{"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "line", "fields": [
		{"name": "sku", "type": "string"}, {"name": "n", "type": ["null", "int"]}]}}}]}`

// types has each in a base file, in a log, and after a rewrite: declared, and inferred with a field added to a struct.
func (c *hudiCases) types(tableType string) {
	row := func(id int, price, strict, loose, scores, lines string) (engine.Record, string) {
		text := fmt.Sprintf(`{"id":%d,"flag":true,"ratio":0.5,"price":%s,"day":"1969-12-31","at":"2026-05-04T09:30:12.000481Z","sent":1500,"strict":%s,"loose":%s,"scores":%s,"lines":%s}`,
			id, price, strict, loose, scores, lines)
		return engine.Record{Value: valuetest.JSON(text)},
			fmt.Sprintf("%d|true|0.5|%s|1969-12-31|2026-05-04T09:30:12.000481Z|1970-01-01T00:00:01.500000Z|%s|%s|%s|%s", id, price, strict, loose, scores, lines)
	}
	columns := strings.Fields("id flag ratio price day at sent strict loose scores lines")
	full, fullText := row(1, "-12.30", "[1,2]", `["a",null]`, `{"a":1.5,"b":null}`, `[{"sku":"x","n":1},{"sku":"y","n":null}]`)
	bare, bareText := row(2, "null", "[]", "null", "{}", "[]")
	later, laterText := row(3, "99999999.99", "[3]", `[null,"b"]`, `{"c":2.5}`, `[{"sku":"z","n":2}]`)
	j, dir := c.job("table_type: %s\nkey: id\nbuckets: 1\ncompact_after: 3\nschema: '%s'", tableType, hudiTypesSchema)
	j.Commit([]engine.Record{full, bare}, []engine.Record{later})
	c.want(tableType+" declared types", c.copy(dir), columns, fullText, bareText, laterText)
	j.Commit([]engine.Record{bare})
	c.want(tableType+" declared types, rewritten", c.copy(dir), columns, fullText, bareText, laterText)

	document := func(text string) []engine.Record { return []engine.Record{{Value: valuetest.Extended(text)}} }
	j, dir = c.job("table_type: %s\nkey: _id\nbuckets: 1\ncompact_after: 3", tableType)
	j.Commit(
		document(`{"_id": {"$oid": "0123456789abcdef01234567"}, "to": {"city": "Oslo"}, "grid": [[1, 2], [], null], "lines": [{"sku": "x"}],
			"sum": {"$numberDecimal": "1.5"}, "at": {"$date": "2026-05-04T09:30:12.481Z"}, "blob": {"$binary": {"base64": "AQI=", "subType": "00"}}}`),
		document(`{"_id": "b", "to": {"city": "Rome", "zip": 100}, "grid": [[3]], "lines": [{"sku": "y", "n": 2}]}`))
	columns = strings.Fields("_id to grid lines sum at blob")
	want := []string{
		`0123456789abcdef01234567|{"city":"Oslo","zip":null}|[[1,2],[],null]|[{"sku":"x","n":null}]|1.500000000000000000|2026-05-04T09:30:12.481000Z|AQI=`,
		`b|{"city":"Rome","zip":100}|[[3]]|[{"sku":"y","n":2}]|null|null|null`,
	}
	c.want(tableType+" inferred types", c.copy(dir), columns, want...)
	j.Commit(document(`{"_id": "c"}`))
	c.want(tableType+" inferred types, rewritten", c.copy(dir), columns, append(want, "c|null|null|null|null|null|null")...)
}

// widened has rows in base files and in logs, both before and after its columns change their types.
func (c *hudiCases) widened(tableType string) {
	row := func(id int, n, fine, tags, home string, day value.Value, price *schema.Schema) []engine.Record {
		var b value.Builder
		b.BeginObject("")
		for name, v := range valuetest.JSON(fmt.Sprintf(`{"id":%d,"price":-1.5,"n":%s,"fine":%s,"tags":%s,"home":%s}`, id, n, fine, tags, home)).Fields() {
			b.Add(name, v)
		}
		b.Add("day", day)
		return []engine.Record{{Value: b.Finish(), Schema: &schema.Schema{Type: schema.Struct, Fields: []schema.Field{{Name: "price", Schema: price}}}}}
	}
	narrow := func(id int) []engine.Record {
		return row(id, "10", "9007199254740993", "[]", "{}", value.Date(1), schema.DecimalOf(2, 1))
	}
	columns := strings.Fields("id price n fine tags home day")
	j, dir := c.job("table_type: %s\nkey: id\nbuckets: 2\ncompact_after: 0", tableType)
	j.Commit(narrow(1), narrow(2), narrow(3))
	const before, after = "|-1.5|10|9007199254740993|[]|{}|1970-01-02", `|-1.500|10|9007199254740993.000000000000000000|[]|{"zip":null}|1970-01-02T00:00:00.000000Z`
	c.want(tableType+" with empty arrays and objects", c.copy(dir), columns, "1"+before, "2"+before, "3"+before)
	asOf, _, _ := strings.Cut(huditest.Folder(c.t, dir).Commits()[0], ".")

	wide := func(home string) []engine.Record {
		return row(4, "10.5", "0.5", "[7]", home, value.LocalTime(time.Unix(1, 0)), schema.DecimalOf(20, 3))
	}
	j.Commit(wide("{}"))
	earlier := c.copy(dir)
	earlier.AsOf = asOf
	// Readers differ in whether they give the types of then or of now, and hudi-rs fails on a log with a narrower decimal.
	c.want(tableType+" as of before it was widened", earlier, []string{"id", "n", "tags"}, "1|10|[]")
	j.Commit(wide(`{"zip":1}`), narrow(5))
	c.want(tableType+" widened", hudiread.Query{Path: dir}, columns,
		"1"+after, "2"+after, "3"+after, `4|-1.500|10.5|0.500000000000000000|[7]|{"zip":1}|1970-01-01T00:00:01.000000Z`, "5"+after)

	// A string is stored as what stood in for it, so this takes no rewrite.
	j, dir = c.job("table_type: %s\nkey: id\nbuckets: 1", tableType)
	j.Commit(valuetest.Records(`append - {"id":1,"tags":[]}`), valuetest.Records(`append - {"id":2,"tags":["a"]}`))
	c.want(tableType+" with text after an empty array", hudiread.Query{Path: dir}, []string{"id", "tags"}, "1|[]", `2|["a"]`)
}

// ordered ends with a commit that has no files, and has a row in a log that is older than the one in its base file.
func (c *hudiCases) ordered(tableType string) {
	j, dir := c.job("table_type: %s\norder_by: at\nbuckets: 1", tableType)
	j.Commit(
		valuetest.Records("insert {\"id\":1} {\"id\":1,\"at\":5}\ninsert {\"id\":2} {\"id\":2,\"at\":5}"),
		valuetest.Records("update {\"id\":1} {\"id\":1,\"at\":4}\ndelete {\"id\":2}\ninsert {\"id\":2} {\"id\":2,\"at\":3}"),
		valuetest.Records(`delete {"id":3} - {"id":3,"at":1}`))
	c.want(tableType+" ordered", hudiread.Query{Path: dir}, []string{"id", "at"}, "1|5", "2|3")
}

// crashes reads the table between writes to it, which includes pending commits, compactions and cleans.
func (c *hudiCases) crashes(tableType string) {
	batches := huditest.Changes(14, 6, 8, true)
	j, dir := c.job("table_type: %s\nbuckets: 1\npartition_by: [city]\nretain_commits: 1\ncompact_after: 3", tableType)
	n := 0
	j.CrashAtEveryWrite(batches, func(visible [][]engine.Record) {
		// Readers differ in what they make of a table with no commit.
		if n++; n%c.crashStride == 0 && len(huditest.Folder(c.t, dir).Commits()) > 0 {
			c.add(fmt.Sprintf("%s after write %d", tableType, n), c.copy(dir), func(t *testing.T, table hudiread.Table) {
				huditest.WantCommitted(t, hudiLines(table, huditest.Columns...), visible)
			})
		}
	})
	c.want(tableType+" after all crashes", hudiread.Query{Path: dir}, huditest.Columns, huditest.Model(batches)...)
}

// oddPartitions is told whether the reader takes a partition's values from its folder, not from the rows.
func (c *hudiCases) oddPartitions(fromFolder bool) {
	var records []engine.Record
	var want []string
	for i, city := range []string{`"../x"`, `"a/b"`, `"50%"`, `"50%25"`, `null`, `"a=b c"`, `"Zürich"`, `""`, `"__HIVE_DEFAULT_PARTITION__"`} {
		records = append(records, engine.Record{Value: valuetest.JSON(fmt.Sprintf(`{"id":%d,"city":%s,"day":%d}`, i, city, i%2))})
		read := strings.Trim(city, `"`)
		if fromFolder && (read == "" || read == "__HIVE_DEFAULT_PARTITION__") {
			read = "null"
		}
		want = append(want, fmt.Sprintf("%d|%s|%d", i, read, i%2))
	}
	j, dir := c.job("key: [id, city, day]\npartition_by: [city, day]")
	j.Commit(records, records)
	c.want("odd partition values", hudiread.Query{Path: dir}, []string{"id", "city", "day"}, want...)
}

// sparksOwn appends to tables that Spark wrote, one of them by rewriting its file with nested columns.
func (c *hudiCases) sparksOwn(vectors string) {
	unpack := func(archive, folder string) (*huditest.Driver, string) {
		r, err := zip.OpenReader(filepath.Join(vectors, archive))
		must(c.t, err)
		dir := c.t.TempDir()
		must(c.t, os.CopyFS(dir, r))
		must(c.t, r.Close())
		dir = filepath.Join(dir, folder)
		return huditest.NewJob(c.t, hudi.Sink, "path: "+dir), dir
	}
	j, dir := unpack("mor_v6_trips_8i3d.zip", "v6_trips_8i3d")
	j.Commit(valuetest.Records(`append - {"ts":1,"uuid":"u1","rider":"rider-Y","city":"san_francisco"}
		append - {"ts":2,"uuid":"u2","rider":"rider-Z","city":"chennai","tip":1.5}`))
	c.want("Spark's merge_on_read table", hudiread.Query{Path: dir}, []string{"rider", "tip"},
		"rider-E|null", "rider-F|null", "rider-G|null", "rider-I|null", "rider-J|null", "rider-Y|null", "rider-Z|1.5")

	j, dir = unpack("cow_v6_simplekeygen_nonhivestyle.zip", "v6_simplekeygen_nonhivestyle")
	columns := strings.Fields("id name isActive byteField decimalField dateField timestampField binaryField arrayField mapField structField")
	var before []string
	c.add("Spark's copy_on_write table", c.copy(dir), func(_ *testing.T, table hudiread.Table) { before = hudiLines(table, columns...) })
	j.Commit([]engine.Record{{Value: valuetest.JSON(`{"id":5,"byteField":10}`)}})
	c.add("Spark's copy_on_write table, rewritten", hudiread.Query{Path: dir}, func(t *testing.T, table hudiread.Table) {
		huditest.Want(t, hudiLines(table, columns...), append(before, "5|null|null|10|null|null|null|null|null|null|null")...)
	})
}
