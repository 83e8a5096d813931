package hudi

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"streamctl/connectors/hudi/huditest"
	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/objects/objectstest"
)

// rowOf returns an event with an id and a field v, which has a schema if of is not nil.
func rowOf(id int, v value.Value, of *schema.Schema) engine.Record {
	var b value.Builder
	b.BeginObject("")
	b.AddInt64("id", int64(id))
	b.Add("v", v)
	r := engine.Record{Value: b.Finish()}
	if of != nil {
		r.Schema = &schema.Schema{Type: schema.Struct, Fields: []schema.Field{{Name: "v", Schema: of}}}
	}
	return r
}

func plainRows(values ...string) (records []engine.Record) {
	for id, v := range values {
		records = append(records, rowOf(id, valuetest.JSON(v), nil))
	}
	return records
}

func declaring(fields string) string {
	return `schema: '{"type":"record","name":"r","fields":[{"name":"id","type":"long"},` + fields + "]}'\n"
}

// schemaOf returns the schema in the table's last commit.
func schemaOf(t *testing.T, table huditest.Table) string {
	var commit struct{ ExtraMetadata struct{ Schema string } }
	commits := table.Commits()
	must(t, json.Unmarshal(table.File(".hoodie/"+commits[len(commits)-1]), &commit))
	return commit.ExtraMetadata.Schema
}

func TestColumnsWiden(t *testing.T) {
	typed := func(id int, v string, of *schema.Schema) engine.Record { return rowOf(id, valuetest.JSON(v), of) }
	noon := time.Date(2026, 5, 4, 12, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		records       []engine.Record
		column        string
		rows, reasons []string
	}{
		"an integer to a fraction": {records: plainRows("10", "11", "10.1"), column: `"double"`, rows: []string{"10", "11", "10.1"}},
		"an integer that no double holds": {
			records: plainRows("1", "9007199254740993", "0.5"), column: `"scale":18`, rows: []string{"1", "9007199254740993", "0.5"},
		},
		"more digits than a double has": {
			records: plainRows("0.5", "0.12345678901234567891"), column: `"scale":20`, rows: []string{"0.5", "0.12345678901234567891"},
		},
		"numbers that no type holds together": {
			records: plainRows("9007199254740993", "1e300", "2"), column: `"long"`, rows: []string{"9007199254740993", "2"}, reasons: []string{"cast"},
		},
		"a number to text": {records: plainRows("1", `"a"`), column: `"long"`, rows: []string{"1"}, reasons: []string{"the column is long"}},
		"integers to declared text": {
			records: []engine.Record{typed(0, "-12345", nil), typed(1, `"SW1A"`, schema.Of(schema.LogicalString))},
			column:  `"string"`, rows: []string{"-12345", "SW1A"},
		},
		"a null that is called text": {
			records: []engine.Record{typed(0, "1", nil), typed(1, "null", schema.Of(schema.LogicalString)), typed(2, "2", nil)},
			column:  `"long"`, rows: []string{"1", "null", "2"},
		},
		"fractions to declared text": {
			records: []engine.Record{typed(0, "0.5", nil), typed(1, `"a"`, schema.Of(schema.LogicalString))},
			column:  `"double"`, rows: []string{"0.5"}, reasons: []string{"rename it"},
		},
		"an empty cell is no text": {
			records: []engine.Record{typed(0, "5", nil), {Marks: engine.Cells, Value: valuetest.JSON(`{"id":1,"v":""}`)}, typed(2, `""`, nil)},
			column:  `"long"`, rows: []string{"5", "null"}, reasons: []string{"cannot hold"},
		},
		"int to bigint": {
			records: []engine.Record{typed(0, "5", schema.Of(schema.LogicalInt32)), typed(1, "3000000000", schema.Of(schema.LogicalInt64))},
			column:  `"long"`, rows: []string{"5", "3000000000"},
		},
		"real to double, though the value would fit": {
			records: []engine.Record{typed(0, "0.1", schema.Of(schema.LogicalFloat)), typed(1, "0.2", schema.Of(schema.LogicalDouble))},
			column:  `"double"`, rows: []string{"0.1", "0.2"},
		},
		"a decimal that grows": {
			records: []engine.Record{typed(0, "-9.5", schema.DecimalOf(2, 1)), typed(1, "100.125", schema.DecimalOf(6, 3))},
			column:  `"precision":6`, rows: []string{"-9.5", "100.125"},
		},
		"a scale that a stored value has no room for": {
			records: []engine.Record{typed(0, "1e35", schema.DecimalOf(0, 2)), typed(1, "1.5", schema.DecimalOf(0, 4)), typed(2, "1.0625", schema.DecimalOf(0, 4))},
			column:  `"scale":2`, rows: []string{"1" + strings.Repeat("0", 35), "1.5"}, reasons: []string{"decimal(38,2)"},
		},
		"JSON of any shape": {
			records: []engine.Record{typed(0, `{"a":[1]}`, schema.Of(schema.LogicalJSON)), typed(1, "2", schema.Of(schema.LogicalJSON))},
			column:  `"string"`, rows: []string{`{"a":[1]}`, "2"},
		},
		"a date to a timestamp": {
			records: []engine.Record{rowOf(0, value.Date(20000), nil), rowOf(1, value.LocalTime(noon), nil), rowOf(2, value.Date(1), nil)},
			column:  "timestamp-micros", rows: []string{"2024-10-04T00:00:00Z", "2026-05-04T12:00:00Z", "1970-01-02T00:00:00Z"},
		},
		"a count with no unit, and nanoseconds": {
			records: []engine.Record{rowOf(0, value.Instant(noon), nil), typed(1, "1700000000000", nil), rowOf(2, value.Instant(noon.Add(1)), nil)},
			column:  "timestamp-micros", rows: []string{"2026-05-04T12:00:00Z"}, reasons: []string{"epoch_millis", "cast to timestamp"},
		},
	} {
		want := slices.Sorted(slices.Values(c.rows))
		for _, keys := range []string{"key: id\nbuckets: 1", "key: id\ntable_type: copy_on_write", "partition_by: id", ""} {
			for stage, arrange := range stages {
				t.Run(fmt.Sprintf("%s/%s/%s", name, keys, stage), func(t *testing.T) {
					j, table := newJob(t, keys)
					wantReasons(t, arrange(t, j, c.records), c.reasons)
					huditest.Want(t, table.Rows("v"), want...)
					if _, got, _ := strings.Cut(schemaOf(t, table), `"v"`); !strings.Contains(got, c.column) {
						t.Errorf("the schema is %s, want %s", got, c.column)
					}
				})
			}
		}
	}
}

// stages holds ways to write records, which differ in where the earlier ones are when the next comes. Each returns the reasons for rejects.
var stages = map[string]func(*testing.T, *huditest.Driver, []engine.Record) []string{
	"in the open batch": func(t *testing.T, j *huditest.Driver, records []engine.Record) []string {
		reasons, err := j.Run(nil, [][]engine.Record{records})
		must(t, err)
		return reasons
	},
	"committed": func(t *testing.T, j *huditest.Driver, records []engine.Record) []string {
		reasons, err := j.Run(nil, slices.Collect(slices.Chunk(records, 1)))
		must(t, err)
		return reasons
	},
	"staged by a process that has died": func(t *testing.T, j *huditest.Driver, records []engine.Record) (reasons []string) {
		for _, r := range records {
			p, err := j.Start(faulty(func(objectstest.Change, func() error) error { return objectstest.ErrCrashed }))
			must(t, err)
			if err := errors.Join(p.Add(r), p.Checkpoint(true), p.Close()); !errors.Is(err, objectstest.ErrCrashed) {
				t.Fatalf("the process ended with %v", err)
			}
			for _, reject := range p.Rejects.Rejected {
				reasons = append(reasons, reject.Reason.Error())
			}
		}
		j.Commit()
		return reasons
	},
}

func TestRewriteSurvivesCrashes(t *testing.T) {
	batches := commits(`append - {"id":1,"v":1}`, "append - {\"id\":1,\"v\":2}\nappend - {\"id\":2,\"v\":3}", `append - {"id":3,"v":0.5}`, `append - {"id":2,"v":4}`)
	j, table := newJob(t, "key: id\ncompact_after: 4")
	j.CrashAtEveryWrite(batches, func([][]engine.Record) { table.Rows("id", "v") })
	huditest.Want(t, table.Rows("id", "v"), "1|2", "2|4", "3|0.5")
}

func TestDeclaredSchemaWidens(t *testing.T) {
	j, table := newJob(t, declaring(`{"name":"v","type":"int"}`))
	play(t, j, [][]engine.Record{plainRows("1", "3000000000")}, "the column is int")
	jobOn(t, table, declaring(`{"name":"v","type":"long"}`)).Commit(plainRows("3000000000"))
	huditest.Want(t, table.Rows("v"), "1", "3000000000")
}

func TestDeclaredTimeGivesTheUnitAndRounds(t *testing.T) {
	j, table := newJob(t, declaring(`{"name":"v","type":{"type":"long","logicalType":"timestamp-millis"}}`))
	j.Commit(plainRows("1700000000000"))
	j.Commit(plainRows("1700000001000", `"2026-05-04T09:30:12.481600Z"`))
	huditest.Want(t, table.Rows("v"), "2023-11-14T22:13:20Z", "2023-11-14T22:13:21Z", "2026-05-04T09:30:12.482Z")
}

func TestColumnsOfAnotherWritersTableKeepTheirTypes(t *testing.T) {
	j, table := newJob(t, "")
	j.Commit(plainRows("1"))
	disown(t, table)
	play(t, jobOn(t, table, ""), commits("append - {\"v\":1.5}\nappend - {\"w\":[]}\nappend - {\"v\":2,\"w\":[1]}"), "the column is long", "shows no type")
	huditest.Want(t, table.Rows("v"), "1", "2")
}

func TestUnionOfRecordsInANamespace(t *testing.T) {
	branch := func(name string) schema.Field {
		return schema.Field{Name: name, Schema: &schema.Schema{Type: schema.Struct, Optional: true, Fields: []schema.Field{{Name: "n", Schema: schema.Of(schema.LogicalInt32)}}}}
	}
	union := &schema.Schema{Type: schema.Struct, Name: "io.confluent.connect.avro.Union", Fields: []schema.Field{branch("shop.Card"), branch("shop.Cash")}}
	j, table := newJob(t, "")
	j.Commit([]engine.Record{rowOf(1, valuetest.JSON(`{"shop.Card":{"n":3}}`), union), rowOf(2, valuetest.JSON(`{"shop.Cash":{"n":4}}`), union)})
	huditest.Want(t, table.Rows("id", "v.Card.n", "v.Cash.n"), "1|3|null", "2|null|4")
}
