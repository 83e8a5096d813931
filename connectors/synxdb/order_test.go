package synxdb

import (
	"slices"
	"testing"

	"streamctl/internal/valuetest"
)

func wantSteps(t *testing.T, c *config, changes []change, want ...string) {
	t.Helper()
	steps, misfits, err := newCompiler(c).compile(changes)
	must(t, err)
	var got []string
	for _, s := range steps {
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

func TestOnlyDeletesPassADeleteThatCascades(t *testing.T) {
	c := newConfig(t, "")
	parents, children := items(c), items(c)
	parents.name.table, parents.reacts, parents.cascades = "parents", true, true
	children.name.table, children.reacts = "children", true
	changes := changesOf(children, valuetest.Records(`
		update - {"id":1}
		delete {"id":7}
		delete {"id":2}
		delete {"id":8}
		insert - {"id":7}
		insert - {"id":3}`))
	changes[1].table, changes[3].table, changes[4].table = parents, parents, parents
	row := func(id string) string { return "0\t" + id + "\t\\N\t\\N\n" }
	wantSteps(t, c, changes,
		"children "+row("1"),
		"children "+row("2"), "parents "+row("7")+row("8"),
		"children "+row("3"), "parents "+row("7"))
}
