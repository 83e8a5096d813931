package filter_test

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
	"streamctl/operators/filter"
)

func open(t *testing.T, config string) (engine.Processor, *enginetest.Monitor) {
	task, monitor := enginetest.Task(t), new(enginetest.Monitor)
	task.Monitor = monitor
	p, err := configtest.Node(t, filter.Operator, config).Open(t.Context(), task, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p, monitor
}

func TestFiltering(t *testing.T) {
	const positive = `where: value.a > 0`
	const everyOp = "insert 1 {\"a\":1}\nupdate 1 {\"a\":0}\npatch 1 []\ndelete 1\nappend 1\ntruncate"
	for name, c := range map[string]struct{ config, in, want string }{
		"match":             {positive, `update 1 {"a":1} {"a":0}`, `update 1 {"a":1} {"a":0}`},
		"no match":          {positive, "insert 1 {\"a\":0}\nread 1 {\"a\":0}\nappend 1 {\"a\":0}", ``},
		"leaves":            {positive, `update 1 {"a":0} {"a":1}`, `delete 1 - {"a":1}`},
		"incomplete before": {`where: value.a == 1`, `update 1 {"a":0} {"a":null}`, `delete 1 - {"a":null}`},
		"read over a row":   {positive, `read 1 {"a":0} {"a":1}`, `delete 1 - {"a":1}`},
		"upserts":           {positive + "\nupserts: true", "insert 1 {\"a\":0}\nappend 1 {\"a\":0}", `delete 1 - {"a":0}`},
		"no value":          {positive, "delete 1 - {\"a\":0}\nappend 1\ntruncate\nddl - {}", "delete 1 - {\"a\":0}\nappend 1\ntruncate\nddl - {}"},
		"patch":             {positive, `patch 1 []`, `rejected: materialize`},
		"keyless":           {positive, "update - {\"a\":0} {\"a\":1}\nupdate - {\"a\":0}", "delete - - {\"a\":1}\nrejected: key_by"},
		"failure":           {positive, `update 1 {}`, `rejected: where: cannot compare a missing or null value`},
		"not boolean":       {`where: value.a`, `insert 1 {"a":null}`, `rejected: expected true or false`},
		"table":             {`where: table == "t"`, everyOp, everyOp},
		"other table":       {`where: table == "u"`, everyOp, ``},
		"other table, rows": {`where: value.a > 0 && table == "u"`, everyOp, ``},
		"negated":           {`where: not (value.a <= 0 or table == "t")`, everyOp, ``},
		"key":               {`where: key > 1`, everyOp, `truncate`},
		"op":                {`where: op == "patch"`, everyOp, `patch 1 []`},
		"no deletes":        {`where: op != "delete" && value.a > 0`, "update 1 {\"a\":0}\ndelete 1", ``},
		"before only":       {`where: before.a == 1`, "update 1 {} {\"a\":0}\ndelete 1 - {\"a\":0}\ndelete 2 - {\"a\":1}", `delete 2 - {"a":1}`},
		"changes":           {`where: value.a != before.a`, `update 1 {"a":1,"b":2} {"a":1}`, ``},
		"value or before":   {`where: (value ?? before).a > 0`, `update 1 {"a":0} {"a":1}`, `delete 1 - {"a":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := open(t, c.config)
			valuetest.WantOutput(t, valuetest.Process(t, p, valuetest.Records(c.in)...), c.want)
		})
	}
}

func TestCounters(t *testing.T) {
	p, monitor := open(t, `where: value == 1`)
	valuetest.Process(t, p, valuetest.Records("insert 1 0\ninsert 2 0\ninsert 3 1\nupdate 3 0")...)
	if dropped, deleted := monitor.Counter("filtered_out"), monitor.Counter("turned_into_deletes"); dropped != 2 || deleted != 1 {
		t.Errorf("counted %d dropped and %d deleted, want 2 and 1", dropped, deleted)
	}
}

func TestOnlyRowsNeedStructure(t *testing.T) {
	for where, want := range map[string]engine.Shape{
		`topic == key || headers.value == "a"`: engine.AnyShape, `value.a`: engine.Structured, `before.a`: engine.Structured,
	} {
		if got := configtest.Node(t, filter.Operator, "where: "+where).Traits().Needs; got != want {
			t.Errorf("%s needs shape %d, want %d", where, got, want)
		}
	}
}

type mirror map[value.Value]value.Value

func (m mirror) apply(r engine.Record) {
	switch {
	case r.Op == engine.OpTruncate:
		clear(m)
	case r.Value.Missing():
		delete(m, r.Key)
	default:
		m[r.Key] = r.Value
	}
}

func TestFilteredMirrorEqualsFilterOfMirror(t *testing.T) {
	testkit.Check(t, func(rt *rapid.T) {
		upserts := rapid.Bool().Draw(rt, "upserts")
		p, _ := open(t, fmt.Sprintf("where: key != 0 && value.a > 1.5\nupserts: %t", upserts))
		full, filtered := mirror{}, mirror{}
		for range rapid.IntRange(1, 40).Draw(rt, "changes") {
			r := valuetest.Record(fmt.Sprintf(`%s %d {"a":%d}`,
				rapid.SampledFrom([]string{"update", "insert", "read", "delete", "truncate"}).Draw(rt, "op"),
				rapid.IntRange(0, 3).Draw(rt, "key"), rapid.IntRange(0, 3).Draw(rt, "a")))
			r.Before = rapid.SampledFrom([]value.Value{{}, full[r.Key], valuetest.JSON(`{}`)}).Draw(rt, "before")
			switch {
			case r.Op == engine.OpTruncate:
				r = engine.Record{Op: r.Op}
			case r.Op == engine.OpDelete:
				r.Value = value.Value{}
			case !upserts && r.Before.Missing() && !full[r.Key].Missing():
				r.Op = engine.OpUpdate
			}
			full.apply(r)
			for _, passed := range valuetest.Process(t, p, r).Records {
				filtered.apply(passed)
			}
			want := maps.Clone(full)
			maps.DeleteFunc(want, func(key, row value.Value) bool { return key.Int() == 0 || row.Get("a").Int() < 2 })
			if !maps.Equal(filtered, want) {
				rt.Fatalf("after %s the mirror is %v, want %v", valuetest.Line(&r), filtered, want)
			}
		}
	})
}
