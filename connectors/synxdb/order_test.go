package synxdb

import (
	"slices"
	"testing"
	"unique"

	"streamctl/engine/value/valuetest"
)

func wantSteps(t *testing.T, c *config, changes []change, want ...string) {
	t.Helper()
	compiler := newCompiler(c, new(history))
	fitting, misfits := compiler.encode(changes)
	var got []string
	for _, s := range compiler.arrange(schedule(fitting, nil, nil), false) {
		got = append(got, s.table.name.table+" "+string(s.rows))
	}
	if !slices.Equal(got, want) || len(misfits) > 0 {
		t.Errorf("got the steps %q and the misfits %v, want %q", got, misfits, want)
	}
}

func TestMergingHonoursUpdateColumns(t *testing.T) {
	records := valuetest.Records(`
		append - {"id":1,"name":"first","city":"oslo"}
		append - {"id":2,"name":"first","city":"oslo"}
		append - {"id":1,"name":"last","city":"bern"}
		patch {"id":1} [{"op":"set","path":"/city","value":"rome"}]
		delete {"id":2}
		append - {"id":2,"name":"anew","city":"bern"}
		append - {"id":2,"name":"last","city":"rome"}`)
	for columns, want := range map[string]string{
		"name": "items 0\t1\tlast\toslo\n1\t2\tlast\tbern\n",
		"id":   "items 0\t1\tfirst\toslo\n1\t2\tanew\tbern\n",
	} {
		c := newConfig(t, "upsert: true, update_columns: "+columns)
		wantSteps(t, c, changesOf(items(c), records), want)
	}
}

// tiedTables returns copies of items under the given names. Each refers to the one before it, with an action for deletes and updates.
func tiedTables(c *config, action string, names ...string) (tables []*table) {
	var keys []*foreignKey
	for i := 1; i < len(names); i++ {
		keys = append(keys, &foreignKey{
			ID: names[i], OnDelete: action, OnUpdate: action, Validated: true,
			Child: keyEnd{names[i], "public", names[i], []string{"name"}}, Parent: keyEnd{names[i-1], "public", names[i-1], []string{"id"}},
		})
	}
	for _, n := range names {
		t := items(c)
		t.name.table, t.family = n, map[string]bool{n: true}
		t.id = unique.Make(t.name)
		t.addForeignKeys(keys)
		tables = append(tables, t)
	}
	return tables
}

// spread sends each record to the table whose place has been given for it.
func spread(tables []*table, lines string, places ...int) []change {
	changes := changesOf(nil, valuetest.Records(lines))
	for i, place := range places {
		changes[i].table = tables[place]
	}
	return changes
}

func keyRow(id string) string { return "0\t" + id + "\t\\N\t\\N\n" }

func TestParentsAreWrittenFirstAndDeletedLast(t *testing.T) {
	c := newConfig(t, "")
	wantSteps(t, c, spread(tiedTables(c, "a", "z", "m", "a"), `
		delete {"id":1}
		delete {"id":2}
		insert - {"id":3}
		insert - {"id":4}
		insert - {"id":5}`, 0, 1, 2, 1, 0),
		"z "+keyRow("5"), "m "+keyRow("4"), "a "+keyRow("3"), "m "+keyRow("2"), "z "+keyRow("1"))
}

func TestARowThatReturnsFollowsItsCascade(t *testing.T) {
	c := newConfig(t, "")
	const lines = `
		update - {"id":1}
		delete {"id":7}
		insert - {"id":7}
		insert - {"id":3}`
	tables := tiedTables(c, "c", "parents", "children")
	wantSteps(t, c, spread(tables, lines, 1, 0, 0, 1), "children "+keyRow("1"), "parents "+keyRow("7"), "parents "+keyRow("7"), "children "+keyRow("3"))

	// From a topic of their own, the children may be those of the new row already.
	changes := spread(tables, lines, 1, 0, 0, 1)
	changes[0].record.Origin.Split = "children/0"
	wantSteps(t, c, changes, "parents "+keyRow("7"), "children "+keyRow("1")+keyRow("3"))
}
