package synxdb

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"streamctl/connectors/synxdb/internal/coltype"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

var update = flag.Bool("update", false, "rewrite testdata/greenplum.sql")

// items is (id integer PRIMARY KEY, name text, city text DEFAULT ...).
func items(c *config) *table {
	t := &table{name: name{"public", "items"}, key: []int{0}, index: map[string]int{"id": 0, "name": 1, "city": 2}, distribution: "DISTRIBUTED BY (id)", columns: []column{
		{name: "id", Type: coltype.New("int4", -1, false), stagedAs: "integer"},
		{name: "name", Type: coltype.New("text", -1, false), stagedAs: "text"},
		{name: "city", Type: coltype.New("text", -1, false), stagedAs: "text", defaulted: true},
	}}
	t.adopt(c)
	return t
}

func changesOf(t *table, records []engine.Record) (changes []change) {
	for i, r := range records {
		r.Origin.Position = uint64(i)
		changes = append(changes, change{record: r, table: t})
	}
	return changes
}

func compileLines(t *testing.T, lines string) ([]*step, []engine.Reject) {
	c := newConfig(t, "")
	return newCompiler(c, new(history)).compile(changesOf(items(c), valuetest.Records(lines)))
}

func TestManyUpdatesLoadOnce(t *testing.T) {
	var lines strings.Builder
	for n := range 10_000 {
		fmt.Fprintf(&lines, "update - {\"id\":1,\"name\":\"%d\",\"city\":null}\n", n)
	}
	if steps, _ := compileLines(t, lines.String()); len(steps) != 1 || string(steps[0].rows) != "0\t1\t9999\t\\N\n" || steps[0].inexact {
		t.Errorf("got %d steps, the first with the rows %.100q", len(steps), steps[0].rows)
	}
}

func TestABadValueIsBlamedOnItsOwnRecord(t *testing.T) {
	steps, misfits := compileLines(t, `
		update - {"id":1,"name":"good"}
		update - {"id":1,"name":"\u0000"}
		patch {"id":1} [{"op":"set","path":"/CITY","value":"oslo"}]
		update - {"id":2,"name":"a","NAME":"b"}
		patch {"id":1} [{"op":"set","path":"/name/0","value":1}]`)
	if len(misfits) != 3 || len(steps) != 1 || string(steps[0].rows) != "0\t1\tgood\toslo\n" {
		t.Fatalf("got the misfits %v and the steps %+v", misfits, steps)
	}
	for i, want := range []string{`1 table public.items: column "name": the text holds a NUL`, "3 table public.items: two fields", "4 table public.items: the patch changes only a part"} {
		wantError(t, fmt.Errorf("%d %w", misfits[i].Record.Origin.Position, misfits[i].Reason), want)
	}
}

// TestGreenplumSQL pins the statements that no test server runs as they are.
func TestGreenplumSQL(t *testing.T) {
	c := newConfig(t, "")
	records := valuetest.Records(`
		append - {"id":1}
		insert - {"id":2,"name":"whole","city":"oslo"}
		delete {"id":3}
		update - {"id":4,"name":"partial"}
		patch {"id":5} [{"op":"remove","path":"/city"}]
		update - {"id":7} {"id":6}`)
	records[3].Marks, records[5].Marks = engine.Partial, engine.Partial
	partitioned := items(c)
	partitioned.name.table, partitioned.pinsRows = "partitioned", true
	steps, _ := newCompiler(c, new(history)).compile(append(changesOf(items(c), records), changesOf(partitioned, records[3:5])...))
	greenplum6 := dialect{greenplum: true, version: 90426}
	var got strings.Builder
	for _, s := range steps {
		fmt.Fprintf(&got, "-- %q\n", s.rows)
		if !s.staged() {
			fmt.Fprintf(&got, "%s;\n\n", createExternal("ext", s.definitions(), "gpfdist://host:8080/path", 5))
			continue
		}
		fmt.Fprintf(&got, "%s;\n", greenplum6.createStage("stage", s))
		for _, text := range greenplum6.apply(s, "stage") {
			fmt.Fprintf(&got, "%s;\n", text)
		}
		got.WriteString("\n")
	}
	if *update {
		must(t, os.WriteFile("testdata/greenplum.sql", []byte(got.String()), 0o600))
	}
	if got.String() != string(sample(t, "greenplum.sql")) {
		t.Errorf("got\n%s", got.String())
	}
}

func BenchmarkCompile(b *testing.B) {
	for _, op := range []engine.Op{engine.OpAppend, engine.OpUpdate} {
		b.Run(op.String(), func(b *testing.B) {
			records := make([]engine.Record, 10_000)
			for i := range records {
				records[i] = engine.Record{Op: op, Value: valuetest.JSON(fmt.Sprintf(`{"id":%d,"name":"a lamp with a green shade","city":"oslo"}`, i)), Key: value.Int64(int64(i))}
			}
			c := newConfig(b, "")
			changes, compiler := changesOf(items(c), records), newCompiler(c, new(history))
			for b.Loop() {
				compiler.compile(changes)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(records)), "ns/record")
		})
	}
}

func TestOnlyAPrimaryKeyIsLookedUpByIndex(t *testing.T) {
	for keys, want := range map[string]bool{"": true, "key: id": true, "key: name": false, "key: [name, id]": false} {
		if before, _ := (dialect{}).lookUpByIndex(items(newConfig(t, keys))); (before != nil) != want {
			t.Errorf("with %q: got %v", keys, before)
		}
	}
}

func TestAFieldThatCanHaveNoColumnMustBeRenamed(t *testing.T) {
	for _, field := range []string{"XMin", strings.Repeat("n", longestName+1)} {
		line := fmt.Sprintf(`insert - {"id":1,%q:2}`, field)
		if _, misfits := compileLines(t, line); len(misfits) != 1 || !strings.Contains(misfits[0].Reason.Error(), "rename or remove it") {
			t.Errorf("%s gives %v", field, misfits)
		}
		if fields := fieldsOf(new(valuetest.Record(line))); len(fields) != 1 {
			t.Errorf("%s asks for the columns %v", field, fields)
		}
	}
}
