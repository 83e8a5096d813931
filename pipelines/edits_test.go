package pipelines

import (
	"encoding/json"
	"strings"
	"testing"

	"streamctl/checkpoint"
	"streamctl/checkpoint/recipe"
	"streamctl/engine/dataflow"
	"streamctl/internal/testkit"
)

const twoRows = `insert 1 {"sku":"a","region":"eu","email":"x"}
	insert 2 {"sku":"b","region":"us","email":"y"}`

func TestEditsThatLeaveRowsWrongAreRefused(t *testing.T) {
	const noEmail = "map, remove: [email]"
	for name, c := range map[string]struct {
		before, after chain
		// names is what the refusal says of the edit. It is empty for an edit that changes no row.
		names string
	}{
		"another key":       {chain{operators: ops(bySKU)}, chain{operators: ops("key_by, fields: [email]")}, "op0 (key_by) has another fields"},
		"another condition": {chain{operators: ops(inEU)}, chain{operators: ops("filter, where: 'true'")}, "op0 (filter) has another where"},
		"a new map":         {chain{}, chain{operators: ops(noEmail)}, "op0 (map) was added"},
		"a filter goes":     {chain{operators: ops(inEU, noEmail)}, chain{operators: ops(noEmail)}, "op0 (filter) was removed"},
		"another order":     {chain{operators: ops(inEU, noEmail)}, chain{operators: ops(noEmail, inEU)}, "another order"},
		"another text":      {chain{operators: ops(`map, set: {a: '"x y"'}`)}, chain{operators: ops(`map, set: {a: '"x  y"'}`)}, "another set.a"},

		"spacing, quotes and comments": {chain{operators: ops(inEU)}, chain{operators: ops(`filter, where: "value.region=='eu' /* only */"`)}, ""},
		"the order of keys": {
			chain{operators: ops("map, remove: [a, b], set: {c: 1, d: 2}")}, chain{operators: ops("map, set: {d: 2, c: 1}, remove: [b, a]")}, "",
		},
		"nodes that change no row, and new ids": {
			chain{operators: ops(inEU)}, chain{operators: ops("throttle, rate: 1e9", "key_by", "cdc_merge, max_records: 3", inEU), parallelism: 3}, "",
		},
		"a target that only appends": {chain{sink: "appends: true"}, chain{sink: "appends: true", operators: ops(noEmail)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(twoRows)
			testkit.Must(t, w.run(t, c.before))
			written := len(w.log)
			w.add(`insert 3 {"sku":"c","region":"eu","email":"z"}`)
			if c.names == "" {
				testkit.Must(t, w.run(t, c.after))
				return
			}
			for range 2 {
				testkit.WantError(t, w.run(t, c.after), "sink out", c.names, "--accept-gap out")
			}
			if len(w.log) != written {
				t.Fatalf("a refused job wrote %q", w.log[written:])
			}
			c.after.acceptGap = []string{"out"}
			testkit.Must(t, w.run(t, c.after))
			c.after.acceptGap = nil
			w.add(`update 1 {"sku":"a","region":"eu","email":"w"}`)
			testkit.Must(t, w.run(t, c.after))
			testkit.WantError(t, w.run(t, c.before), "Undo the edit")
		})
	}
}

func TestAnEditBeforeTheFirstRowIsFree(t *testing.T) {
	w := newWorld(twoRows)
	testkit.WantError(t, w.run(t, chain{operators: ops("key_by, fields: [skew]")}), "skew")
	testkit.Must(t, w.run(t, chain{operators: ops(bySKU)}))
}

func TestAJobOfTheLastReleaseAdoptsItsFile(t *testing.T) {
	w := newWorld(twoRows)
	nodes := w.nodes(t, chain{bare: true})
	for i := range nodes {
		nodes[i].Recipe = nil
	}
	testkit.Must(t, dataflow.NewJob(dataflow.NewPlan(nodes, 1), w.options(chain{})).Run(t.Context()))
	testkit.Must(t, w.run(t, chain{operators: ops(inEU)}))
	testkit.WantError(t, w.run(t, chain{}), "op0 (filter) was removed")
}

func TestARemovedFieldDoesNotComeBackFromKeptRows(t *testing.T) {
	const noEmail = "map, remove: [email]"
	for name, keeper := range map[string]chain{
		"cdc_merge":        {operators: ops("cdc_merge, materialize: true")},
		"an added keeper":  {operators: ops("filter, where: 'before?.sku != \"z\"'")},
		"a shared key":     {operators: ops("key_by, fields: [region]")},
		"the target's key": {sink: "key: [region]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(`insert 1 {"sku":"a","region":"eu","email":"x"}
				insert 2 {"sku":"b","region":"eu","email":"y"}`)
			before, after := keeper, keeper
			before.operators = append(ops("map, remove: [other]"), keeper.operators...)
			after.operators, after.acceptGap = append(ops(noEmail), keeper.operators...), []string{"out"}
			testkit.Must(t, w.run(t, before))
			w.log = nil
			w.add("delete 2\n" + `update 1 {"sku":"a","region":"us","email":"x"}` + "\n" + `update 1 {"sku":"c","region":"us","email":"x"}`)
			testkit.Must(t, w.run(t, after))
			if log := strings.Join(w.log, "\n"); strings.Contains(log, "email") || len(w.rows) != 1 || !strings.Contains(w.contents(), `"c"`) {
				t.Errorf("the target got\n%s\nand holds\n%s", log, w.contents())
			}
		})
	}
}

// recipeOf returns the recipe of the sink "out" of a pipeline with the built-in types.
func recipeOf(t *testing.T, source, operator, sink string) *recipe.Recipe {
	t.Helper()
	p, err := Loader{Variables: map[string]string{"SALT": "hunter2"}}.Parse("test.yaml", []byte(pipelineOf("in: {"+source+"}", ops(operator), sink)))
	testkit.Must(t, err)
	return p.plan().Step("out").Recipe
}

func TestRecipesLeaveOutWhatChangesNoRow(t *testing.T) {
	plain := recipeOf(t, "type: kafka, brokers: 'a:1', topics: [t]", "convert, from: avro, registry: {url: 'http://a'}", "type: synxdb, url: 'postgres://a/db'")
	tuned := recipeOf(t, "type: kafka, brokers: 'b:2', topics: t, group: g, timeout: 2s, sasl: {mechanism: plain, username: u, password: p}",
		"convert, from: avro, read_envelope: detect, registry: {url: 'http://b', username: u, password: p}",
		"type: synxdb, url: 'postgres://u:p@b/db', upsert: false, flush: {records: 5}, unknown_fields: ignore")
	// Checkpoints hold this. If it changes for the same pipeline, an upgrade looks like an edit.
	const want = `{"version":1,"feeds":{"in":{"steps":[{"id":"in","type":"kafka"},{"id":"op0","type":"convert","settings":{"from":"29c3b8f6"}}],` +
		`"selection":{"include":["t"]},"rows":"173bdd76ed47ea2a","fields":"173bdd76ed47ea2a"}}}`
	for _, r := range []*recipe.Recipe{plain, tuned} {
		if got, err := json.Marshal(r); err != nil || string(got) != want {
			t.Errorf("got %s, %v", got, err)
		}
	}
}

func TestRecipesHoldNoValue(t *testing.T) {
	r := recipeOf(t, "type: mongodb, uri: 'mongodb://u:hunter2@a'", `map, remove: [b, a], set: {s: 'value.s + "${SALT}"', ok: value.n > 1.50 and true}`,
		"type: synxdb, url: 'postgres://a/db', key: [id], update_columns: [s]")
	const want = `{"version":1,"settings":{"update_columns":"d07100a9"},"key":["id"],"feeds":{"in":{"steps":[{"id":"in","type":"mongodb"},` +
		`{"id":"op0","type":"map","settings":{"remove":"67298643","set.ok":"ee82db2e","set.s":"59cbe5e3"}}],"selection":{},"rows":"9ddd6086b309592e","fields":"9ddd6086b309592e"}}}`
	if got, err := json.Marshal(r); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestEditsOfSelectionsAndOfASinksKey(t *testing.T) {
	const (
		topics      = "type: kafka, brokers: 'a:1', "
		collections = "type: mongodb, uri: 'mongodb://a', "
		hasA        = `{"version":1,"places":{"t":{"key":["ID"],"tables":{"x":{"source":"in","name":"NAME","key":["id"]}}}}}`
	)
	for name, c := range map[string]struct {
		before, after, key, names string
		inherited                 bool
	}{
		"a topic with rows":                  {before: topics + "topics: [a, b]", after: topics + "topics: [b]", names: "no longer reads a"},
		"a topic without":                    {before: topics + "topics: [a, b]", after: topics + "topic_pattern: 'a|c'"},
		"a topic that may have rows":         {before: topics + "topics: [a, b]", after: topics + "topics: [a]", inherited: true, names: "no longer reads b"},
		"a collection with rows":             {before: collections + "include: [s.*]", after: collections + "exclude: [s.a]", names: "no longer reads s.a"},
		"only the collections with rows":     {before: collections + "include: [s.*]", after: collections + "include: [s.a]"},
		"collections that may have rows":     {before: collections + "include: [s.*]", after: collections + "include: [s.a]", inherited: true, names: "no longer reads s.*"},
		"more collections, after an upgrade": {before: collections + "include: [s.a]", after: collections + "include: [s.*]", inherited: true},
		"the target's own key, written out":  {before: collections, after: collections, key: "key: [id]"},
		"another key":                        {before: collections, after: collections, key: "key: [sku]", names: "the sink has another key"},
		"fewer columns":                      {before: collections, after: collections, key: "update_columns: [a]", names: "the sink has another update_columns"},
	} {
		t.Run(name, func(t *testing.T) {
			operator, table := "convert, from: json", "a"
			if strings.HasPrefix(c.before, collections) {
				operator, table = "cdc_merge", "s.a"
			}
			const sink = "type: synxdb, url: 'postgres://a/db', "
			p, err := Loader{}.Parse("test.yaml", []byte(pipelineOf("in: {"+c.after+"}", ops(operator), sink+c.key)))
			testkit.Must(t, err)
			stored := p.plan().Step("out").Blank()
			stored.Recipe, stored.Inherited, stored.Places = recipeOf(t, c.before, operator, sink), c.inherited, []byte(strings.Replace(hasA, "NAME", table, 1))
			err = dataflow.NewJob(p.plan(), p.runtimeOptions(quiet(Options{}))).CheckEdits(t.Context(), &checkpoint.Manifest{Nodes: map[string]checkpoint.Node{"out": stored}})
			if c.names == "" {
				testkit.Must(t, err)
			} else {
				testkit.WantError(t, err, c.names, "run --fill out", "choices: {out: ")
			}
		})
	}
}
