//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"streamctl/e2e/internal/servers"
)

// carriage says when Debezium sends the values of a type.
type carriage int

const (
	byDefault carriage = iota
	// onRequest needs include.unknown.datatypes.
	onRequest
	// never stands for a column that is left out, or sent as null.
	never
)

// builtinTypes holds every type of PostgreSQL that is meant for columns, with values that Debezium keeps.
var builtinTypes = []struct {
	sqlType string
	// created is the type of the column that the sink makes.
	created       string
	single, array carriage
	values        []string
}{
	{"bool", "boolean", byDefault, byDefault, []string{"t", "f"}},
	{"int2", "smallint", byDefault, byDefault, []string{"-32768", "32767"}},
	{"int4", "integer", byDefault, byDefault, []string{"-2147483648", "2147483647"}},
	{"int8", "bigint", byDefault, byDefault, []string{"-9223372036854775808", "9223372036854775807"}},
	{"oid", "bigint", byDefault, byDefault, []string{"4294967295"}},
	{"float4", "real", byDefault, byDefault, []string{"3.14", "3.4028235e38", "1e-45", "NaN", "Infinity", "-Infinity", "-0"}},
	{"float8", "double precision", byDefault, byDefault, []string{"0.1", "1.7976931348623157e308", "5e-324", "NaN", "Infinity", "-Infinity", "-0"}},
	{"numeric", "numeric", byDefault, byDefault, []string{"1.125", "-1234567890123456789012345678901234567890.00000000000000000001", "0", "1e30"}},
	{"numeric(30,4)", "numeric", byDefault, byDefault, []string{"-12345678901234567890123456.78", "0"}},
	{"money", "numeric", byDefault, never, []string{"12.34", "-92233720368547758.08", "92233720368547758.07"}},
	{"text", "text", byDefault, byDefault, []string{"", "é😀\n\t\\\"", "NULL", `\N`}},
	{"varchar(5)", "text", byDefault, byDefault, []string{"ab  ", ""}},
	{"char(3)", "text", byDefault, byDefault, []string{"a", ""}},
	{`"char"`, "text", byDefault, byDefault, []string{"a", ""}},
	{"bytea", "bytea", byDefault, byDefault, []string{`\x00ff`, `\x`}},
	{"bit(1)", "boolean", byDefault, never, []string{"1", "0"}},
	{"bit(16)", "bit(16)", byDefault, never, []string{"0000000100000101", "0000000000000000", "1111111111111111"}},
	{"varbit", "bit varying", byDefault, never, []string{"101", "0", "1" + strings.Repeat("0", 70)}},
	{"date", "date", byDefault, byDefault, []string{"1969-07-20", "infinity", "-infinity", "4713-01-01 BC", "1582-10-10", "5874897-12-31"}},
	{"time", "time without time zone", byDefault, byDefault, []string{"23:59:58.123456", "00:00", "24:00"}},
	{"time(3)", "time without time zone", byDefault, byDefault, []string{"23:59:58.123", "24:00"}},
	{"timetz", "time with time zone", byDefault, byDefault, []string{"12:00:00.5+00", "24:00+00"}},
	{"timestamp", "timestamp without time zone", byDefault, byDefault, []string{"1900-01-02 03:04:05.678901", "infinity", "-infinity", "0044-03-15 12:00 BC", "294246-12-31 23:59:59.999999"}},
	{"timestamp(3)", "timestamp without time zone", byDefault, byDefault, []string{"2026-01-02 03:04:05.678", "infinity", "-infinity"}},
	{"timestamptz", "timestamp with time zone", byDefault, byDefault, []string{"2026-01-02 03:04:05.678901+02", "infinity", "-infinity", "0044-03-15 12:00+00 BC", "10000-01-01 00:00+00"}},
	{"interval", "interval", byDefault, never, []string{"01:30:02.5", "-00:00:00.000001", "0", "2400000:00:00"}},
	{"uuid", "uuid", byDefault, byDefault, []string{"00112233-4455-6677-8899-aabbccddeeff"}},
	{"json", "json", byDefault, byDefault, []string{`{"b": 1,  "a":1.50, "a":2}`, `"123"`, "null", "123"}},
	{"jsonb", "jsonb", byDefault, byDefault, []string{`{"a":1.50}`, `"123"`, "null", "[]"}},
	{"xml", "text", byDefault, never, []string{`<a b="c">é</a>`, "text"}},
	{"inet", "text", byDefault, byDefault, []string{"192.168.0.1/24", "::1"}},
	{"cidr", "text", byDefault, byDefault, []string{"10.0.0.0/8"}},
	{"macaddr", "text", byDefault, byDefault, []string{"08:00:2b:01:02:03"}},
	{"macaddr8", "text", byDefault, byDefault, []string{"08:00:2b:01:02:03:04:05"}},
	{"point", "point", byDefault, never, []string{"(1.5,-2)", "(1e300,0.1)", "(NaN,Infinity)"}},
	{"line", "line", byDefault, never, []string{"{1,-1,0.5}"}},
	{"lseg", "lseg", byDefault, never, []string{"[(0,0),(1,1.5)]"}},
	{"box", "box", byDefault, never, []string{"(2,3),(0,1)"}},
	{"path", "path", byDefault, never, []string{"[(0,0),(1,1),(0,0)]", "((0,0),(1,1),(2,0))", "[(1,1)]"}},
	{"polygon", "polygon", byDefault, never, []string{"((0,0),(1,1),(2,0))", "((1,1))"}},
	{"circle", "circle", byDefault, never, []string{"<(1,2),3.5>"}},
	{"tsvector", "tsvector", byDefault, byDefault, []string{"'a':1A 'cat''s':2,3", ""}},
	{"int4range", "text", byDefault, byDefault, []string{"[1,10)", "empty", "(,)"}},
	{"int8range", "text", byDefault, byDefault, []string{"[1,)"}},
	{"numrange", "text", byDefault, byDefault, []string{"(1.50,2]"}},
	{"daterange", "text", byDefault, byDefault, []string{`["0044-03-15 BC",2026-02-01)`, "[-infinity,infinity]", "empty"}},
	{"tsrange", "text", byDefault, byDefault, []string{`["2026-01-01 00:00:00.5",infinity)`}},
	{"tstzrange", "text", byDefault, byDefault, []string{`["2026-01-01 00:00+02",)`}},

	{"int4multirange", "", onRequest, onRequest, []string{"{[1,3),[5,7)}"}},
	{"int8multirange", "", onRequest, onRequest, []string{"{}"}},
	{"nummultirange", "", onRequest, onRequest, []string{"{[1.5,2]}"}},
	{"datemultirange", "", onRequest, onRequest, []string{"{[2026-01-01,)}"}},
	{"tsmultirange", "", onRequest, onRequest, []string{"{[2026-01-01,)}"}},
	{"tstzmultirange", "", onRequest, onRequest, []string{"{[2026-01-01,)}"}},
	{"tsquery", "", onRequest, onRequest, []string{"'a' & !'b'"}},
	{"jsonpath", "", onRequest, onRequest, []string{"$.a"}},
	{"pg_lsn", "", onRequest, onRequest, []string{"16/B374D848"}},
	{"pg_snapshot", "", onRequest, onRequest, []string{"10:20:10,14"}},
	{"txid_snapshot", "", onRequest, onRequest, []string{"10:20:10,14"}},
	{"xid", "", onRequest, onRequest, []string{"5"}},
	{"xid8", "", onRequest, onRequest, []string{"5"}},
	{"cid", "", onRequest, onRequest, []string{"5"}},
	{"tid", "", onRequest, onRequest, []string{"(1,2)"}},
	{"regclass", "", onRequest, onRequest, []string{"pg_class"}},
	{"name", "", never, never, []string{"pg"}}, // Only a snapshot has its values.
}

// changedValues holds the values that Debezium does not keep by default. An empty result is null.
var changedValues = []struct{ sqlType, value, arrives string }{
	{"numeric", "NaN", ""},
	{"numeric", "Infinity", ""},
	{"numeric", "1.50", "1.5"},
	{"interval", "1 day", "24:00:00"},
	{"interval", "1 mon", "730:30:00"},
	{"interval", "infinity", "00:00:00"},
	{"timetz", "12:00+02", "10:00:00+00"},
	{"varbit", "0101", "101"},
	{"varbit", "", "0"},
	{"polygon", "((0,0),(1,1),(2,0),(0,0))", "((0,0),(1,1),(2,0))"},
	{"int4[]", "[0:0]={1}", "{1}"},
	{"int4[]", "{{1},{2}}", "{NULL,NULL}"},
	{"tsvector[]", "{a,NULL}", ""},
}

// typedColumn is a column of the table "everything".
type typedColumn struct {
	name, sqlType, created string
	carriage
	// literals has the value of each of the first rows.
	literals []string
}

const firstRows = 9

func quoteLiteral(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// typedColumns gives each type a column and a column of arrays. The first row has only nulls, and the last has empty arrays.
func typedColumns() (columns []typedColumn) {
	for i, b := range builtinTypes {
		single := typedColumn{fmt.Sprint("single", i), b.sqlType, b.created, b.single, []string{"NULL"}}
		array := typedColumn{fmt.Sprint("array", i), b.sqlType + "[]", b.created + "[]", b.array, []string{"NULL"}}
		for row := range firstRows - 1 {
			literal, second := quoteLiteral(b.values[row%len(b.values)])+"::"+b.sqlType, "NULL"
			if b.sqlType == "tsvector" || b.array == onRequest {
				second = literal // Debezium sends null for such an array if it holds a null.
			}
			single.literals, array.literals = append(single.literals, literal), append(array.literals, "ARRAY["+literal+", "+second+"]")
		}
		array.literals[firstRows-1] = "'{}'"
		columns = append(columns, single, array)
	}
	return columns
}

func joinColumns(columns []typedColumn, each func(typedColumn) string) string {
	var parts []string
	for _, c := range columns {
		if part := each(c); part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ", ")
}

// prepareEveryType makes a database with the source's tables, and returns the connectors that capture them.
func prepareEveryType(t *testing.T, postgres *servers.Postgres) (warehouse, []map[string]string) {
	dialWarehouse(t, postgres.URL, nil, "").exec("CREATE DATABASE every_type")
	w, columns := dialWarehouse(t, strings.Replace(postgres.URL, "/postgres?", "/every_type?", 1), nil, ""), typedColumns()
	w.exec("CREATE TABLE everything (id int PRIMARY KEY, " + joinColumns(columns, func(c typedColumn) string { return c.name + " " + c.sqlType }) + ")")
	w.want(`SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm') AND typarray <> 0 AND typname NOT LIKE 'reg%'
		AND oid NOT IN (SELECT atttypid FROM pg_attribute WHERE attrelid = 'everything'::regclass)`,
		"aclitem", "gtsvector", "int2vector", "oidvector", "refcursor") // These are the server's own.
	for row := range firstRows {
		w.exec(fmt.Sprintf("INSERT INTO everything VALUES (%d, %s)", row, joinColumns(columns, func(c typedColumn) string { return c.literals[row] })))
	}
	definitions, literals := "", ""
	for i, c := range changedValues {
		definitions, literals = definitions+fmt.Sprintf(", value%d %s", i, c.sqlType), literals+", "+quoteLiteral(c.value)
	}
	w.exec("CREATE TABLE changed (id int PRIMARY KEY" + definitions + "); INSERT INTO changed VALUES (0" + literals + ")")
	w.exec(`CREATE SCHEMA same; CREATE TABLE same.everything (LIKE everything INCLUDING ALL); CREATE TABLE same.changed (LIKE changed INCLUDING ALL);
		CREATE SCHEMA requested; CREATE TABLE requested.everything (LIKE everything INCLUDING ALL); CREATE SCHEMA created`)

	source := *postgres
	source.Database = "every_type"
	plain, requesting := source.DebeziumConnector("plain"), source.DebeziumConnector("requesting")
	maps.Copy(plain, map[string]string{"table.include.list": "public.everything,public.changed", "publication.autocreate.mode": "filtered"})
	maps.Copy(requesting, map[string]string{"table.include.list": "public.everything", "publication.autocreate.mode": "filtered", "include.unknown.datatypes": "true"})
	return w, []map[string]string{plain, requesting}
}

func carryEveryType(t *testing.T, w warehouse, kafka *servers.Kafka) {
	w.t = t
	p := newJob(t, `
checkpoint: {interval: 200ms}
sources:
  plain: {type: kafka, brokers: [%[1]q], topic_pattern: 'plain\.public\..*', discovery_interval: 100ms}
  requesting: {type: kafka, brokers: [%[1]q], topic_pattern: 'requesting\.public\..*', discovery_interval: 100ms}
operators:
  changes: {type: convert, inputs: [plain], from: debezium}
  more: {type: convert, inputs: [requesting], from: debezium}
sinks:
  same: {type: synxdb, inputs: [changes], url: %[2]q, table: 'same.{{table}}', flush: {interval: 100ms}}
  created: {type: synxdb, inputs: [changes], url: %[2]q, table: 'created.{{table}}', flush: {interval: 100ms}, ddl: {create_tables: true, add_columns: true}}
  requested: {type: synxdb, inputs: [more], url: %[2]q, table: 'requested.{{table}}', flush: {interval: 100ms}}
`, kafka.Addr, w.direct).start()

	columns := typedColumns()
	// The types come first, since the comparison needs every column to be there.
	awaitEqual := func() {
		t.Helper()
		p.await(func() error {
			return w.holds("SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = to_regclass('created.everything') AND attname = ANY ('{"+
				joinColumns(columns, func(c typedColumn) string { return c.carried(byDefault, c.name) })+"}')",
				strings.Split(joinColumns(columns, func(c typedColumn) string { return c.carried(byDefault, c.created) }), ", ")...)
		})
		for schema, most := range map[string]carriage{"same": byDefault, "created": byDefault, "requested": onRequest} {
			p.await(func() error { return w.holds(differences(columns, schema, most)) })
		}
	}
	awaitEqual()
	names := joinColumns(columns, func(c typedColumn) string { return c.name })
	for _, statement := range []string{
		"INSERT INTO everything SELECT id + 100, " + names + " FROM everything",
		fmt.Sprintf("UPDATE everything e SET (%s) = (SELECT %[1]s FROM everything WHERE id = 100 + (e.id + 1) %% %d) WHERE id < 100", names, firstRows),
		// Rows this wide keep many values out of line, and Debezium would send null for some that an update leaves alone.
		"ALTER TABLE everything REPLICA IDENTITY FULL; UPDATE everything SET single0 = NOT single0",
		"DELETE FROM everything WHERE id = 2; ALTER TABLE everything REPLICA IDENTITY DEFAULT; DELETE FROM everything WHERE id = 103",
	} {
		w.exec(statement)
		awaitEqual()
	}
	for i, c := range changedValues {
		p.await(func() error {
			return w.holds(fmt.Sprintf("SELECT coalesce(value%d::text, '') FROM same.changed", i), c.arrives)
		})
	}
	p.drain()
}

// carried returns a text if a connector sends the column's values, and else nothing.
func (c typedColumn) carried(most carriage, text string) string {
	if c.carriage > most {
		return ""
	}
	return text
}

// differences returns a query for the cells in which a schema's copy differs from the source, as text in the source's type.
func differences(columns []typedColumn, schema string, most carriage) string {
	cells := joinColumns(columns, func(c typedColumn) string {
		copied := "t." + c.name
		if schema == "created" && c.sqlType == "bit(1)" {
			copied += "::int"
		}
		return c.carried(most, fmt.Sprintf("(%s, s.%s::text, %s::%s::text)", quoteLiteral(c.sqlType), c.name, copied, c.sqlType))
	})
	return fmt.Sprintf(`SELECT s.id, cell.* FROM public.everything s FULL JOIN %s.everything t ON s.id = t.id,
		LATERAL (VALUES ('id', s.id::text, t.id::text), %s) cell (type, source, copy) WHERE source IS DISTINCT FROM copy`, schema, cells)
}
