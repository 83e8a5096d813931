package hudi

import (
	"reflect"
	"testing"

	"streamctl/connectors/hudi/huditest"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func TestPlace(t *testing.T) {
	const row = ` {"id":1,"v":2}`
	byKey := engine.Place{Name: "items", Replaces: true}
	byFields := func(chosen bool, key ...string) engine.Place {
		return engine.Place{Name: "items", Replaces: true, Key: key, KeyChosen: chosen}
	}
	for name, c := range map[string]struct {
		keys, stored, asked string
		want                engine.Place
	}{
		"events":                  {asked: `append {"id":1}` + row, want: engine.Place{Name: "items"}},
		"changes":                 {asked: `insert {"id":1}` + row, want: byKey},
		"a key with no name":      {keys: "operation: upsert", asked: `append "a"` + row, want: byKey},
		"a chosen key":            {keys: "key: v", asked: `delete {"id":1}`, want: byFields(true, "v")},
		"a key that has grown":    {stored: `insert {"id":1}` + row, asked: `insert {"id":1,"v":2}` + row, want: byFields(false, "id")},
		"a delete before any row": {asked: `delete {"id":1}`},
		"no key to upsert by":     {keys: "operation: upsert", asked: `append -` + row},
		"an event after a change": {asked: `insert {"id":1}` + row + "\n" + `append {"id":1}` + row, want: byKey},
		"a change among events":   {stored: `append -` + row, asked: `insert {"id":1}` + row, want: engine.Place{Name: "items"}},
	} {
		t.Run(name, func(t *testing.T) {
			j, table := newJob(t, c.keys)
			j.Commit(valuetest.Records(c.stored))
			files := table.Files("")
			p, err := j.Start(nil)
			must(t, err)
			placer, _ := p.Committer.(engine.Placer)
			var got engine.Place
			for _, r := range valuetest.Records(c.asked) {
				got, err = placer.Place(t.Context(), &r)
				must(t, err)
			}
			must(t, p.Checkpoint(true))
			must(t, p.Close())
			if !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			huditest.Want(t, table.Files(""), files...)
		})
	}
}

func marked(marks engine.Marks, batches [][]engine.Record) [][]engine.Record {
	for _, batch := range batches {
		for i := range batch {
			batch[i].Marks = marks
		}
	}
	return batches
}

func TestMarks(t *testing.T) {
	for name, c := range map[string]struct {
		keys                   string
		marks                  engine.Marks
		commits, rows, reasons []string
	}{
		"a partial row is no whole row": {
			marks: engine.Partial, commits: []string{`update {"id":1} {"id":1}`}, reasons: []string{"only some fields"},
		},
		"a chosen key is not taken from a key that is apart": {
			keys: "key: id", marks: engine.KeyApart,
			commits: []string{`insert {"id":0} {"id":1,"v":"a"}`, "insert {\"id\":1} {\"v\":\"b\"}\ndelete {\"id\":1}"},
			rows:    []string{"1|a"}, reasons: []string{`lacks the key field "id"`, `lacks the key field "id"`},
		},
		"a row is found in a folder that its key does not name": {
			keys: "partition_by: id", marks: engine.KeyApart,
			commits: []string{"insert {\"id\":1} {\"id\":2,\"v\":\"a\"}\ninsert {\"id\":2} {\"id\":3,\"v\":\"b\"}", `delete {"id":2}`, `update {"id":1} {"id":4,"v":"c"}`},
			rows:    []string{"4|c"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			j, table := newJob(t, c.keys)
			play(t, j, marked(c.marks, commits(c.commits...)), c.reasons...)
			huditest.Want(t, table.Rows("id", "v"), c.rows...)
		})
	}
}

func TestTentativeDeleteCreatesNoTable(t *testing.T) {
	j, table := newJob(t, "key: id")
	j.Commit(marked(engine.Tentative, commits(`delete {"id":1}`))...)
	huditest.Want(t, table.Files(""))
}
