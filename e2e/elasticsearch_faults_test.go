//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"

	"streamctl/engine"
	"streamctl/internal/testkit"
)

// resume runs a sink from a state, over the records, to a clean stop.
func (x *esIndex) resume(keys string, state []byte, records ...engine.Record) (_ []byte, err error) {
	sink, task := x.sink(keys)
	w, err := sink.Open(x.t.Context(), task, engine.Restored{State: state, Drained: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	var rejects engine.Rejects
	if err := w.Write(x.t.Context(), records, &rejects); err != nil {
		return nil, err
	}
	prepared, err := w.Prepare(x.t.Context(), engine.Barrier{Final: true}, &rejects)
	return prepared.State, err
}

func (x *esIndex) wantLost(keys string, state []byte, want string) {
	x.t.Helper()
	if _, err := x.resume(keys, state); !errors.As(err, new(*engine.TargetError)) || !strings.Contains(err.Error(), want) {
		x.t.Errorf("error = %v, want a lost target with %q", err, want)
	}
}

func esLostIndex(x *esIndex) { x.wantLossNoticed("") }

func (x *esIndex) wantLossNoticed(keys string) {
	state, err := x.resume(keys, nil, x.put(1, 1, `"n":1`))
	testkit.Must(x.t, err)
	state, err = x.resume(keys, state)
	testkit.Must(x.t, err)
	x.ask("DELETE", x.path(), "")
	x.wantLost(keys, state, "was deleted")
	x.ask("PUT", x.path(), "") // That fails if the check has made one.
	x.wantLost(keys, state, "made anew")
}

// The alias moves to a copy, which first lacks the last change.
func esMovedAlias(x *esIndex) {
	alias, second := x.name+"-alias", x.newIndex(x.t)
	keys := "index: " + alias
	x.ask("PUT", x.path(), fmt.Sprintf(`{"aliases":{%q:{}}}`, alias))
	state, err := x.resume(keys, nil, x.put(1, 5, `"n":1`), x.put(2, 5, `"n":"2"`))
	testkit.Must(x.t, err)
	second.deliver("", x.put(1, 0, `"n":1`), x.put(2, 0, `"n":0`))
	x.ask("POST", "/_aliases", fmt.Sprintf(`{"actions":[{"add":{"index":%q,"alias":%q}},{"remove_index":{"index":%q}}]}`, second.name, alias, x.name))
	x.wantLost(keys, state, `last change to document "2"`)
	second.deliver("", x.put(2, 0, `"n":"2"`))
	_, err = x.resume(keys, state)
	testkit.Must(x.t, err)
}

func esFailingPipeline(x *esIndex) {
	pipeline := "/_ingest/pipeline" + x.path()
	status, _, err := x.do(x.t.Context(), "PUT", pipeline, `{"processors":[{"dissect":{"field":"text","pattern":"%{a} %{b}"}},
		{"sort":{"field":"list"}},{"fail":{"if":"ctx.a == 'no'","message":"not that"}}]}`)
	if testkit.Must(x.t, err); status != 200 {
		x.t.Skip("this server lacks the processors")
	}
	x.t.Cleanup(func() { x.ask("DELETE", pipeline, "") })
	x.ask("PUT", x.path(), fmt.Sprintf(`{"settings":{"index.default_pipeline":%q}}`, x.name))
	rejects, err := x.try("", x.put(1, 1, `"text":"a b","list":[1]`),
		x.put(2, 1, `"text":"ab","list":[1]`), x.put(3, 1, `"text":"a b","list":[1,"a"]`), x.put(4, 1, `"text":"no b","list":[1]`))
	if err != nil || len(rejects) != 3 {
		x.t.Errorf("error %v, rejects %v", err, rejects)
	}
	x.wantIDs(esAll, "1")
}
