package hudi

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"streamctl/connectors/hudi/huditest"
	tables "streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func TestOrderBy(t *testing.T) {
	row := func(at, v string) string { return fmt.Sprintf(`update {"id":1} {"id":1,"at":%s,"v":%q}`, at, v) }
	deleted := func(at string) string { return fmt.Sprintf(`delete {"id":1} - {"id":1,"at":%s}`, at) }
	for name, c := range map[string]struct{ lines, rows, reasons []string }{
		"an older row is skipped":          {lines: []string{row("2", "a"), row("1", "b")}, rows: []string{"a"}},
		"a tie goes to the later row":      {lines: []string{row("2", "a"), row("2", "b")}, rows: []string{"b"}},
		"a delete as of a default applies": {lines: []string{row("2", "a"), deleted("1")}},
		"a row starts again after that":    {lines: []string{row("2", "a"), deleted("1"), row("1", "b")}, rows: []string{"b"}},
		"an older row undoes no delete":    {lines: []string{row("1", "a"), deleted("3"), `delete {"id":1}`, row("2", "b")}},
		"a delete comes before any row":    {lines: []string{deleted("3"), row("2", "b")}},
		"a newer row follows a delete":     {lines: []string{row("1", "a"), deleted("3"), row("3", "b")}, rows: []string{"b"}},
		"a delete by key alone applies":    {lines: []string{row("2", "a"), `delete {"id":1}`, row("1", "b")}, rows: []string{"b"}},
		"a delete as of zero applies":      {lines: []string{row("2", "a"), deleted("0")}},
		"a delete as of 1970 applies":      {lines: []string{row(`"2026-05-04T10:00:00Z"`, "a"), deleted(`"1970-01-01T00:00:00.000000Z"`)}},
		"a truncate forgets deletes":       {lines: []string{row("1", "a"), deleted("3"), "truncate", row("2", "b")}, rows: []string{"b"}},
		"the column widens after a delete": {lines: []string{row("1", "a"), deleted("3"), row("2.5", "b")}},
		"text is compared as times": {
			lines: []string{row(`"2026-05-04T10:00:00.5Z"`, "a"), row(`"2026-05-04T10:00:00Z"`, "b"), row(`"2026-05-04T11:00:00+02:00"`, "c")}, rows: []string{"a"},
		},
		"text is compared as numbers": {lines: []string{row(`"10"`, "a"), row(`"9"`, "b")}, rows: []string{"a"}},
		"a row with no time":          {lines: []string{row("1", "a"), row("null", "b")}, rows: []string{"a"}, reasons: []string{`order_by field "at"`}},
	} {
		for _, keys := range []string{"", "partition_by: v", "partition_by: id\ntable_type: copy_on_write"} {
			for stage, arrange := range stages {
				t.Run(fmt.Sprintf("%s/%s/%s", name, keys, stage), func(t *testing.T) {
					j, table := newJob(t, "order_by: at\non_truncate: apply\ncompact_after: 2\n"+keys)
					wantReasons(t, arrange(t, j, valuetest.Records(strings.Join(c.lines, "\n"))), c.reasons)
					huditest.Want(t, table.Rows("v"), c.rows...)
				})
			}
		}
	}
}

func TestDeleteOfARowThatHasMovedAlwaysApplies(t *testing.T) {
	records := valuetest.Records("insert {\"id\":1} {\"id\":1,\"at\":5}\ndelete {\"id\":1} - {\"id\":1,\"at\":5}\ninsert {\"id\":1} {\"id\":1,\"at\":2}")
	records[1].Move = &engine.Move{From: records[1].Key, To: valuetest.JSON(`{"id":2}`)}
	j, table := newJob(t, "order_by: at")
	j.Commit(records)
	huditest.Want(t, table.Rows("at"), "2")
}

// shuffledChanges returns changes in no order, each with a time of its own, and the rows that the newest leave.
func shuffledChanges(batches, size, keys int) (all [][]engine.Record, rows []string) {
	dice := rand.New(rand.NewPCG(5, 6))
	var records []engine.Record
	newest := map[int]string{}
	for at := range batches * size {
		id, city := dice.IntN(keys), dice.IntN(3)
		line := fmt.Sprintf(`update {"id":%d} {"id":%[1]d,"city":%d,"at":%d}`, id, city, at)
		if newest[id] = fmt.Sprintf("%d|%d|%d", id, city, at); dice.IntN(3) == 0 {
			line = fmt.Sprintf(`delete {"id":%d} - {"id":%[1]d,"at":%d}`, id, at)
			delete(newest, id)
		}
		records = append(records, valuetest.Record(line))
	}
	dice.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	// A delete always applies, so none may follow a newer row.
	latest := map[int64]int64{}
	records = slices.DeleteFunc(records, func(r engine.Record) bool {
		id := r.Key.Get("id").Int()
		latest[id] = max(latest[id], r.Value.Get("at").Int())
		return r.Op == engine.OpDelete && r.Before.Get("at").Int() < latest[id]
	})
	return slices.Collect(slices.Chunk(records, size)), slices.Sorted(maps.Values(newest))
}

func TestOrderByWithLittleMemory(t *testing.T) {
	batches, want := shuffledChanges(8, 400, 600)
	j, table := newJob(t, "order_by: at\npartition_by: city\ncompact_after: 3\nretain_commits: 1")
	p, err := j.Start(nil)
	must(t, err)
	w, _ := p.Committer.(*writer)
	w.tables.options.SortMemory, w.tables.options.Index = 8<<10, tables.NewKeyIndex(0)
	must(t, p.Play(batches))
	must(t, p.Close())
	huditest.Want(t, table.Rows("id", "city", "at"), want...)
	if kept := table.Files(deletedKeys); len(kept) != 1 {
		t.Errorf("the files of deleted keys are %q, want one", kept)
	}
}

func TestOrderBySurvivesCrashes(t *testing.T) {
	batches, want := shuffledChanges(5, 8, 10)
	j, table := newJob(t, "order_by: at\npartition_by: city\nbuckets: 2\ncompact_after: 2\nretain_commits: 1")
	j.CrashAtEveryWrite(batches, func([][]engine.Record) { table.Rows("id") })
	huditest.Want(t, table.Rows("id", "city", "at"), want...)
}

const deletedKeys = ".hoodie/.aux/streamctl-deleted-keys"

// The sample says that the row 1 was deleted as of 30.
func TestStoredDeletedKeys(t *testing.T) {
	sample, err := os.ReadFile("testdata/deleted-keys-v1.bin")
	must(t, err)
	j, table := newJob(t, "order_by: at")
	j.Commit(valuetest.Records(`delete {"id":2} - {"id":2,"at":1}`))
	name := table.Files(deletedKeys)[0]
	must(t, table.Store.Replace(t.Context(), name, sample))
	j.Commit(valuetest.Records("insert {\"id\":1} {\"id\":1,\"at\":29}\ninsert {\"id\":3} {\"id\":3,\"at\":29}"))
	huditest.Want(t, table.Rows("id"), "3")

	must(t, table.Store.Replace(t.Context(), name, []byte(strings.Replace(string(sample), "keys 1", "keys 2", 1))))
	j.Played = 0
	_, err = j.Run(nil, commits(`insert {"id":4} {"id":4,"at":1}`))
	wantError(t, err, "run the release that wrote it")
}

func TestOrderByRefusesChangesThatMayShareAKey(t *testing.T) {
	const row = ` {"id":1,"v":2,"at":3}`
	rekeyed := valuetest.Record(`insert {"v":2}` + row)
	rekeyed.Identity = &engine.Identity{Key: valuetest.JSON(`{"key":{"v":2},"was":{"id":1}}`)}
	for _, c := range []struct {
		keys    string
		record  engine.Record
		refused bool
	}{
		{"key: v", valuetest.Record(`insert {"id":1}` + row), true},
		{"", rekeyed, true},
		{"key: [id, v]", rekeyed, false},
		{"key: v", valuetest.Record(`append {"id":1}` + row), false},
		{"key: v", valuetest.Record(`insert -` + row), false},
	} {
		j, _ := newJob(t, "order_by: at\n"+c.keys)
		p, err := j.Start(nil)
		must(t, err)
		placer, _ := p.Committer.(engine.Placer)
		_, err = placer.Place(t.Context(), &c.record)
		must(t, errors.Join(err, p.Add(c.record), p.Close()))
		if refused := len(p.Rejects.Rejected) > 0; refused != c.refused {
			t.Errorf("with %q, %s is refused: %t", c.keys, valuetest.Line(&c.record), refused)
		}
	}
}
