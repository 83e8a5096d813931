//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const makingTables = "ddl: {create_tables: true, add_columns: true}"

func (w warehouse) wantTypes(table string, want ...string) {
	w.t.Helper()
	w.want("SELECT attname || ' ' || format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '"+table+"'::regclass AND attnum > 0", want...)
}

// typedRow returns a message of Connect's JSON. Each field is its name, its schema's members and its value.
func typedRow(fields ...[3]string) string {
	var schemas, members []string
	for _, f := range fields {
		schemas, members = append(schemas, fmt.Sprintf(`{"field":%q,"optional":true,%s}`, f[0], f[1])), append(members, fmt.Sprintf("%q:%s", f[0], f[2]))
	}
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[%s]},"payload":{%s}}`, strings.Join(schemas, ","), strings.Join(members, ","))
}

// synxdbWidening loads in several runs, so the sink must know its columns from the database alone.
func synxdbWidening(_ *testing.T, w warehouse) {
	w.exec("SET extra_float_digits = 3")
	l := w.loading("from: extended_json", "table: loose, "+makingTables+"+errors")
	l.load(`{"n":10,"f":{"$numberDouble":"0.30000000000000004"},"j":{},"u":{"$binary":{"base64":"ABEiM0RVZneImaq7zN3u/w==","subType":"04"}}}`)
	w.wantTypes("loose", "n bigint", "f double precision", "j jsonb", "u uuid")
	l.load(`{"n":10.5,"f":9007199254740993,"j":"123","u":"none"}`, `{"n":"007"}`, `{"late":1}`, `{"late":1.5}`)
	w.wantTypes("loose", "n numeric", "f numeric", "j jsonb", "u text", "late numeric")
	w.want("TABLE loose", "10|0.30000000000000004|{}|00112233-4455-6677-8899-aabbccddeeff|∅", `10.5|9007199254740993|"123"|none|∅`, "∅|∅|∅|∅|1", "∅|∅|∅|∅|1.5")
	l.wantRejected(map[string]string{"3": "no type holds both"})

	// A column becomes the user's when they give it a type.
	w.exec("ALTER TABLE loose ALTER late TYPE numeric(3, 1)")
	l.load(`{"late":2.26}`)
	w.want("SELECT max(late) FROM loose", "2.3")

	semantic := func(base, name string) string { return fmt.Sprintf(`"type":%q,"name":"io.debezium.%s"`, base, name) }
	point := semantic("struct", "data.geometry.Point") + `,"fields":[{"field":"x","type":"double"},{"field":"y","type":"double"},{"field":"srid","type":"int32","optional":true}]`
	l = w.loading("from: connect_json", "table: typed, progress_table: second, "+makingTables)
	l.load(typedRow([3]string{"n", `"type":"int32"`, "1"}, [3]string{"f", `"type":"float"`, "0.5"}, [3]string{"d", semantic("int32", "time.Date"), "20000"},
		[3]string{"t", semantic("int64", "time.MicroTime"), "1000000"}, [3]string{"a", `"type":"array","items":{"type":"int32"}`, "[1]"}, [3]string{"p", point, `{"x":1,"y":2}`}))
	w.wantTypes("typed", "n integer", "f real", "d date", "t time without time zone", "a integer[]", "p point")
	l.load(typedRow([3]string{"n", `"type":"int64"`, "4000000000"}, [3]string{"f", `"type":"double"`, "16777217.125"}, [3]string{"d", semantic("int64", "time.MicroTimestamp"), "1700000000000000"},
		[3]string{"t", semantic("int64", "time.MicroTime"), "108000000000"}, [3]string{"a", `"type":"array","items":{"type":"double"}`, "[1.5]"}, [3]string{"p", point, `{"x":3,"y":4,"srid":4326}`}))
	w.want("SELECT n, f, d, t, a, p->>'y', p->>'srid' FROM typed", "1|0.5|2024-10-04 00:00:00|00:00:01|{1}|2|∅", "4000000000|16777217.125|2023-11-14 22:13:20|30:00:00|{1.5}|4.0|4326")

	l = w.loading("from: synx_cdc", "progress_table: third, ddl: {allow: [create_table]}")
	l.load(w.synxDDL("create table $.ITEM (ID integer, NAME varchar(3), PRICE numeric(4,2), STOCK smallint, primary key (ID))"),
		w.synxChange("INSERT", "ITEM", `{"ID":"01","NAME":"a","PRICE":"1.5","STOCK":"1"}`, ""))
	l.load(w.synxDDL("alter table $.ITEM modify STOCK integer"), w.synxChange("INSERT", "ITEM", `{"ID":"2","NAME":"lamp","PRICE":"1.125","STOCK":"2"}`, ""))
	w.wantTypes("item", "id integer", "name text", "price numeric", "stock integer")
	w.want("TABLE item", "1|a|1.50|1", "2|lamp|1.125|2")
}

func synxdbKeysOfNewTables(_ *testing.T, w warehouse) {
	l := w.loading("from: debezium", "key: id, "+makingTables+"+errors")
	l.load(debeziumChange("c", "keyless", "", `{"n":1}`), debeziumChange("c", "later", "", `{"n":1}`), debeziumChange("c", "later", "", `{"id":1,"n":2}`))
	l.wantRejected(map[string]string{"1": `no value for its key "id"`, "2": "has no value"})
	w.want("TABLE later", "1|2")

	j := newJob(w.t, `
sources: {in: {type: file, paths: %q}}
operators:
  rows: {type: convert, inputs: [in], from: debezium}
  keyed: {type: key_by, inputs: [rows], fields: [id]}
  hidden: {type: map, inputs: [keyed], remove: [id]}
sinks: {db: {type: synxdb, inputs: [hidden], url: %q, table: hidden, progress_table: other, %s}}
`, l.path("one.txt"), w.url(), makingTables)
	must(w.t, os.WriteFile(l.path("one.txt"), []byte(debeziumChange("c", "t", "", `{"id":7,"n":1}`)+"\n"), 0o600))
	j.once()
	w.want("SELECT id, n FROM hidden", "7|1")
}

func synxdbCannotWiden(_ *testing.T, w warehouse) {
	l := w.loading(fromJSON, "table: items, key: id, upsert: true, "+makingTables)
	l.load(`{"id":1,"n":1}`)
	w.exec("CREATE VIEW counts AS SELECT n FROM items")
	l.add(`{"id":2,"n":1.5}`)
	l.wantFailure(`column "n"`, "the wider type numeric", "used by a view")
	w.exec("DROP VIEW counts")
	l.load()
	w.want("TABLE items", "1|1", "2|1.5")

	if l.add(`{"id":2.5,"n":2}`); w.disguise != nil || w.rows("SELECT to_regclass('gp_distribution_policy') IS NULL")[0] == "f" {
		l.wantFailure(`column "id"`, "distributed by that column")
		w.want("TABLE items", "1|1", "2|1.5")
		return
	}
	l.load()
	w.want("TABLE items", "1|1", "2|1.5", "2.5|2")
}

// synxdbUnmarkedColumns has the tables that a release without marks left: its progress table, and then those that it made.
func synxdbUnmarkedColumns(_ *testing.T, w warehouse) {
	w.exec("CREATE TABLE older (id int, f real)")
	l := w.loading("from: debezium", makingTables)
	l.load(debeziumChange("c", "older", "", `{"f":1}`))
	w.exec("CREATE TABLE younger (id int, f real, declared real DEFAULT 0)")
	const row = `{"f":16777217,"declared":16777217}`
	l.load(debeziumChange("c", "younger", "", row))
	w.wantTypes("younger", "id integer", "f real", "declared real")

	w.exec("COMMENT ON TABLE streamctl_job_db IS NULL; UPDATE younger SET id = 0")
	l.load(debeziumChange("c", "older", "", `{"f":16777217}`), debeziumChange("c", "younger", "", row))
	w.wantTypes("older", "id integer", "f real")
	w.want("SELECT f, declared::float8 FROM younger WHERE id IS NULL", "16777217|16777216")
}

// synxdbDeclaredColumns sends each value twice, since the second row of a batch may take a short cut.
func synxdbDeclaredColumns(_ *testing.T, w warehouse) {
	w.exec("CREATE DOMAIN day AS date; CREATE DOMAIN birthday AS day; CREATE DOMAIN code AS varchar(2)")
	for i, c := range []struct{ sqlType, good, arrives, bad, reason string }{
		{"numeric(3,1)", "1.26", "1.3", "100", "overflow"},
		{"integer", "1", "1", "1.5", "1.5"},
		{"timestamp(0)", "2024-05-01T10:00:00.6+05:00", "2024-05-01 05:00:01", "now", "one certain meaning"},
		{"birthday", "2024-05-01 00:00:00", "2024-05-01", "2024-05-01 10:00:00", "cannot hold"},
		{"date[]", "{1 May 2024,NULL}", "{2024-05-01,NULL}", "{01.02.2024}", "ambiguous"},
		{"code", "a ", "a ", "ab ", "last spaces"},
		{"interval day", "3 days", "3 days", "72 hours", "only whole days"},
		{"money", "1234.5", "$1,234.50", "1,5", "takes a number"},
		{"bytea", "AP8=", `\x00ff`, "00ff", "binary_text"},
	} {
		table := fmt.Sprint("t", i)
		w.exec(fmt.Sprintf("CREATE TABLE %s (v %s)", table, c.sqlType))
		l := w.loading(fromPipes, fmt.Sprintf("table: %s, progress_table: %[1]s_progress, %s", table, makingTables))
		l.load(c.good, c.good)
		l.add(c.good, c.bad)
		l.wantFailure(c.reason, "position 4")
		w.want("TABLE "+table, c.arrives, c.arrives)
	}
}

func synxdbServerSettings(_ *testing.T, w warehouse) {
	w.exec(fmt.Sprintf(`CREATE TABLE items (at timestamptz); CREATE ROLE %[1]s SUPERUSER LOGIN PASSWORD 'secret';
		ALTER ROLE %[1]s SET TimeZone = 'Asia/Tokyo'; ALTER ROLE %[1]s SET DateStyle = 'German, DMY'`, w.schema))
	l := w.loading(fromPipes, "")
	connectWith := func(options string) {
		l.rewrite(warehousePipeline, "5s", "type: file, paths: in.txt", fromPipes, w.direct+"&search_path="+w.schema+options, "table: items, password: secret, username: "+w.schema)
	}
	connectWith("")
	l.load("2024-01-02T10:00:00Z")
	l.add("01.02.2024 10:00")
	l.wantFailure("ambiguous", "datestyle=dmy")
	connectWith("&datestyle=dmy")
	l.wantFailure("no zone", "timezone=UTC")
	connectWith("&datestyle=dmy&timezone=Europe/Oslo")
	l.load()
	w.want("TABLE items", "2024-01-02 10:00:00+00", "2024-02-01 09:00:00+00")
}
