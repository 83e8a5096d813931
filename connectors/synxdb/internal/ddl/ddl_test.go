package ddl

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"streamctl/connectors/synxdb/internal/coltype"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

var item = Existing{"public", "item", []Column{
	{Name: "id", Type: "integer"}, {Name: "name", Type: "character varying(20)"}, {Name: "price", Type: "numeric(10,2)"}, {Name: "Mixed", Type: "text"}, {Name: "place", Type: "point"},
}}

func textRecord(statement string) *engine.Record { return recordOf(statement, "", "", "") }

// outcome returns one line per step, or the error.
func outcome(r *engine.Record, target Existing) string {
	s, err := Read(r)
	if err != nil {
		return err.Error()
	}
	steps, err := s.Plan(target)
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, step := range steps {
		lines = append(lines, string(step.Kind)+": "+strings.TrimPrefix(step.SQL, `ALTER TABLE "public"."item" `))
	}
	return strings.Join(lines, "\n")
}

var accepted = map[string]string{
	`alter table PUBLIC.ITEM add weight integer`:                      `add_column: ADD COLUMN "weight" integer`,
	`ALTER TABLE item ADD COLUMN "a""; drop" text NULL;;`:             `add_column: ADD COLUMN "a""; drop" text`,
	"ALTER TABLE `item` ADD `Key` INT(11) DEFAULT NULL COMMENT 'a;b'": `add_column: ADD COLUMN "key" integer`,
	`alter table [item] add (a date, B clob), add c int after a`:      "add_column: ADD COLUMN \"a\" date\nadd_column: ADD COLUMN \"b\" text\nadd_column: ADD COLUMN \"c\" integer",
	`alter table item add NAME varchar2(20), add Mixed text`:          ``,
	`alter table item add column if not exists place int`:             ``,
	`alter table item alter column id type bigint`:                    `widen_column: ALTER COLUMN "id" TYPE bigint`,
	`alter table item modify (price number(14,4) not null)`:           `widen_column: ALTER COLUMN "price" TYPE numeric(14,4)`,
	`alter table item modify name varchar(10)`:                        ``,
	`alter table item change name title text`:                         "rename_column: RENAME COLUMN \"name\" TO \"title\"\nwiden_column: ALTER COLUMN \"title\" TYPE text",
	`alter table item rename gone to name`:                            ``,
	`alter table item drop column PRICE, add price text`:              "drop_column: DROP COLUMN \"price\"\nadd_column: ADD COLUMN \"price\" text",
	`alter table item drop gone`:                                      ``,
	`create table item (id bigint)`:                                   ``,
	`truncate table item`:                                             `truncate: TRUNCATE TABLE "public"."item"`,
	`drop table if exists item`:                                       `drop_table: DROP TABLE "public"."item"`,
}

func TestOwnColumnsAreMarked(t *testing.T) {
	target := Existing{"public", "item", []Column{
		{Name: "id", Type: "integer", Distributes: true}, {Name: "day", Type: "date", Maker: coltype.FromRows},
		{Name: "n", Type: "integer"}, {Name: "f", Type: "double precision"},
	}}
	s, err := Read(textRecord("alter table item add a int, modify day datetime, modify n bigint"))
	if err != nil {
		t.Fatal(err)
	}
	steps, err := s.Plan(target)
	if err != nil || len(steps) != 3 {
		t.Fatalf("got %v, %v", steps, err)
	}
	const table = `"public"."item"`
	for i, want := range []string{coltype.FromDDL.Comment(table, `"a"`, "integer"), coltype.FromRows.Comment(table, `"day"`, "timestamp without time zone"), ""} {
		if got := strings.Join(steps[i].Marks, ""); got != want || steps[i].WidensOwn != (i == 1) {
			t.Errorf("step %d is %+v, want the mark %q", i, steps[i], want)
		}
	}
	for statement, want := range map[string]string{"alter table item modify id bigint": "distributed by", "alter table item modify f real": "could change its values"} {
		if got := outcome(textRecord(statement), target); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %q", statement, got, want)
		}
	}
}

func TestAcceptedStatements(t *testing.T) {
	for statement, want := range accepted {
		if got := outcome(textRecord(statement), item); got != want {
			t.Errorf("%s gives\n%s\nwant\n%s", statement, got, want)
		}
	}
}

var refused = map[string]string{
	``:                                              "no SQL statement",
	`create index i on item (id)`:                   `found "create"`,
	`alter table item add a int -- note`:            "comment",
	`alter table item /*! x */ add a int`:           "comment",
	`alter table item add a int default f()`:        "has a default",
	`alter table item add a int not null`:           "may not be null",
	`alter table item add a int check (a > 0)`:      `found "check"`,
	`alter table item add a int references b`:       `found "references"`,
	`alter table item add a geometry`:               "counterpart",
	`alter table item add a "int"`:                  "counterpart",
	`alter table item add index text`:               "expected a column",
	`alter table item drop primary key`:             "expected a column",
	`alter table item rename to other`:              "expected a column",
	`alter table item add "a int`:                   "never closed",
	`alter table item add "" int`:                   "cannot be a name",
	`alter table item add a varchar(99999999999)`:   "too large",
	`alter table item add id text`:                  "exists as integer",
	`alter table item alter id type text`:           "could change its values",
	`alter table item alter id type bigint using 1`: `found "using"`,
	`alter table item modify price numeric(9,1)`:    "could change its values",
	`alter table item modify place text`:            "from point to text",
	`alter table item modify gone text`:             `no column "gone"`,
	`alter table item rename id to name`:            `"name" exists`,
	`create table item (other int)`:                 `without the column "other"`,
	`create table item as select 1`:                 `expected "("`,
	`drop table item cascade`:                       `found "cascade"`,
	`truncate item, other`:                          `found ","`,

	`alter table item add ` + strings.Repeat("a", 64) + ` int`: "cannot be a name",
}

func TestRefusedStatements(t *testing.T) {
	for statement, want := range refused {
		if got := outcome(textRecord(statement), item); !strings.Contains(got, want) || !strings.Contains(got, ErrUnsupported.Error()) {
			t.Errorf("%s gives %q, want %q", statement, got, want)
		}
	}
}

func TestSecondStatement(t *testing.T) {
	for _, r := range []*engine.Record{
		textRecord(`alter table item add a int; drop table item`),
		textRecord("alter table item add a int; -- note\ndrop table item"),
		textRecord(`use shop; '`),
		described("CREATE", `"create table item (id int); drop table other"`, `{"name":"id","typeName":"INT"}`),
	} {
		if _, err := Read(r); !errors.Is(err, ErrSecondStatement) || errors.Is(err, ErrUnsupported) {
			t.Errorf("%s gives %v", valuetest.Text(r.Value), err)
		}
	}
}

func TestMissingTable(t *testing.T) {
	for statement, want := range map[string]string{
		`create table T (ID number(10) not null, "V" text, constraint pk primary key (id))`: `create_table: CREATE TABLE "s"."t" ("id" numeric(10,0) NOT NULL, "V" text, PRIMARY KEY ("id"))`,
		`create table t (a int primary key)`:                                                `create_table: CREATE TABLE "s"."t" ("a" integer, PRIMARY KEY ("a"))`,
		`create table t (a int, A int)`:                                                     `"s"."t": unsupported DDL: the column "A" is defined twice`,
		`alter table t add a int`:                                                           `"s"."t": the table does not exist`,
		`alter table if exists t add a int`:                                                 ``,
		`drop table t`:                                                                      ``,
	} {
		if got := outcome(textRecord(statement), Existing{Schema: "s", Name: "t"}); got != want {
			t.Errorf("%s gives %s, want %s", statement, got, want)
		}
	}
}

func TestTableNames(t *testing.T) {
	for _, c := range []struct {
		name                 string
		within, table, fresh engine.Table
	}{
		{`ITEM`, engine.Table{Schema: "S"}, engine.Table{Schema: "S", Name: "ITEM"}, engine.Table{Schema: "s", Name: "item"}},
		{`"O"."It"`, engine.Table{Schema: "S"}, engine.Table{Schema: "O", Name: "It"}, engine.Table{Schema: "O", Name: "It"}},
		{`e.t`, engine.Table{DB: "d"}, engine.Table{DB: "e", Name: "t"}, engine.Table{DB: "e", Name: "t"}},
		{`d.s.t`, engine.Table{}, engine.Table{DB: "d", Schema: "s", Name: "t"}, engine.Table{DB: "d", Schema: "s", Name: "t"}},
	} {
		r := textRecord("truncate " + c.name)
		r.Table = c.within
		if s, err := Read(r); err != nil || s.Table != c.table || s.NewTable() != c.fresh {
			t.Errorf("%s gives %+v, %v", c.name, s, err)
		}
	}
}

func TestTypes(t *testing.T) {
	for source, want := range map[string]string{
		"TINYINT(1)": "smallint", "int unsigned": "bigint", "bigint(20) unsigned zerofill": "numeric(20,0)",
		"number": "numeric", "number(*,2)": "numeric", "number(5,-2)": "numeric(7,0)", "number(2,5)": "numeric", "decimal(2000)": "numeric",
		"double precision": "double precision", "float(7,4)": "double precision",
		"char": "character(1)", "varchar2(30 char)": "character varying(30)", "nvarchar(max)": "character varying", "enum('a','b')": "text",
		"datetime(6)": "timestamp without time zone", "timestamp(3) with local time zone": "timestamp with time zone", "timetz": "time with time zone",
		"bit": "boolean", "bit(8)": "bit varying", "varbinary(9)": "bytea", "varchar(3)[]": "character varying(3)[]",
	} {
		// The second reading is that of the catalog's spelling.
		for _, spelling := range []string{source, want} {
			if got, err := parseType(spelling); err != nil || got.String() != want {
				t.Errorf("%s gives %s, %v; want %s", spelling, got, err, want)
			}
		}
	}
}

func TestWhichTypesHoldWhich(t *testing.T) {
	for _, widening := range [][]string{
		{"smallint", "integer", "bigint", "numeric(19,0)", "numeric(21,2)", "numeric"},
		{"char(2)", "char(3)", "varchar(3)", "varchar(4)", "text"},
		{"real", "double"},
		{"int[]", "bigint[]"},
	} {
		for i, a := range widening {
			for j, b := range widening {
				wide, _ := parseType(a)
				narrow, _ := parseType(b)
				if got := wide.holds(narrow); got != (i >= j) {
					t.Errorf("%s holds %s: %v", a, b, got)
				}
			}
		}
	}
}

func described(kind, statement, columns string) *engine.Record {
	return &engine.Record{Op: engine.OpDDL, Table: engine.Table{DB: "shop", Name: "item"}, Value: valuetest.JSON(
		`{"type":"` + kind + `","id":"\"shop\".\"item\"","table":{"primaryKeyColumnNames":["id"],"columns":[` + columns + `]},"ddl":` + statement + `}`)}
}

func TestDebezium(t *testing.T) {
	const id, stamp = `{"name":"id","typeName":"INT UNSIGNED","length":10,"optional":false}`, `{"name":"at","typeName":"TIMESTAMP","jdbcType":2014,"optional":true}`
	const more = `{"name":"p","typeName":"DECIMAL","length":8,"scale":2},{"name":"n","typeName":"NUMBER","length":0,"scale":null},` +
		`{"name":"s","typeName":"VARCHAR","length":9},{"name":"b","typeName":"BIT","length":4},{"name":"D","typeName":"DATE","jdbcType":93}`
	const shape = `{"name":"id","typeName":"GEOMETRY"}`
	absent, small := Existing{Schema: "public", Name: "item"}, Existing{"public", "item", item.Columns[:1]}
	for _, c := range []struct {
		record *engine.Record
		target Existing
		want   string
	}{
		{
			described("CREATE", `"CREATE TABLE item (id int unsigned AUTO_INCREMENT COMMENT 'it\\'s; so') ENGINE=InnoDB"`, id+","+more), absent,
			`create_table: CREATE TABLE "public"."item" ("id" bigint NOT NULL, "p" numeric(8,2), "n" numeric, "s" character varying(9), "b" bit varying, "d" timestamp without time zone, PRIMARY KEY ("id"))`,
		},
		{described("CREATE", `null`, shape), absent, `"public"."item": unsupported DDL: the type "GEOMETRY" of the column "id" has no counterpart in PostgreSQL`},
		{described("CREATE", `null`, shape), item, ``},
		{described("ALTER", `"ALTER TABLE item ADD AT timestamp"`, id+","+stamp), item, `add_column: ADD COLUMN "at" timestamp with time zone`},
		{described("ALTER", `"ALTER TABLE item RENAME COLUMN name TO at"`, id+","+stamp), item, `rename_column: RENAME COLUMN "name" TO "at"`},
		{described("ALTER", `null`, id+","+stamp), small, "widen_column: ALTER COLUMN \"id\" TYPE bigint\nadd_column: ADD COLUMN \"at\" timestamp with time zone"},
		{described("ALTER", `null`, id+","+stamp), item, `"public"."item": unsupported DDL: the schema change has no statement, so it is unknown whether the column "name" was dropped or renamed`},
		{described("DROP", `"DROP TABLE item /* generated by server */"`, ``), item, `drop_table: DROP TABLE "public"."item"`},
	} {
		if got := outcome(c.record, c.target); got != c.want {
			t.Errorf("%s gives\n%s\nwant\n%s", valuetest.Text(c.record.Value), got, c.want)
		}
	}
}

// generated is all the SQL that a plan may hold, whatever the message was.
var generated = func() *regexp.Regexp {
	const name = `"(?:[^"\x00]|"")+"`
	const typ = `(?:boolean|smallint|integer|bigint|numeric|real|double precision|character(?: varying)?|text|bytea|date|time(?:stamp)? with(?:out)? time zone|interval|uuid|jsonb?)(?:\(\d+(?:,\d+)?\))?(?:\[\])?`
	const table, column = `"public"\."item"`, name + ` ` + typ + `(?: NOT NULL)?`
	return regexp.MustCompile(`^(?:(?:TRUNCATE|DROP) TABLE ` + table +
		`|CREATE TABLE ` + table + ` \(` + column + `(?:, ` + column + `)*(?:, PRIMARY KEY \(` + name + `(?:, ` + name + `)*\))?\)` +
		`|ALTER TABLE ` + table + ` (?:ADD COLUMN ` + name + ` ` + typ + `|DROP COLUMN ` + name + `|RENAME COLUMN ` + name + ` TO ` + name + `|ALTER COLUMN ` + name + ` TYPE ` + typ + `))$`)
}()

func FuzzOnlyOurOwnSQLComesOut(f *testing.F) {
	for _, statements := range []map[string]string{accepted, refused} {
		for statement := range statements {
			f.Add(statement, "", "", "")
		}
	}
	f.Add("", "CREATE", `a"b`, "varchar")
	f.Add("", "ALTER", "id", "bigint identity")
	f.Fuzz(func(t *testing.T, statement, kind, column, typeName string) {
		r := recordOf(statement, kind, column, typeName)
		s, err := Read(r)
		if err != nil {
			return
		}
		for _, columns := range [][]Column{nil, item.Columns[:1], item.Columns} {
			steps, _ := s.Plan(Existing{"public", "item", columns})
			for _, step := range steps {
				if !generated.MatchString(step.SQL) {
					t.Fatalf("got %s", step.SQL)
				}
			}
		}
	})
}

// recordOf takes texts that JSON could not hold. With no kind, it is a record of text alone.
func recordOf(statement, kind, column, typeName string) *engine.Record {
	var b value.Builder
	b.BeginObject("")
	b.AddString("ddl", statement)
	if kind != "" {
		b.AddString("type", kind)
		b.BeginObject("table")
		b.BeginArray("columns")
		b.BeginObject("")
		b.AddString("name", column)
		b.AddString("typeName", typeName)
	}
	return &engine.Record{Op: engine.OpDDL, Table: engine.Table{Schema: "PUBLIC", Name: "item"}, Value: b.Finish()}
}
