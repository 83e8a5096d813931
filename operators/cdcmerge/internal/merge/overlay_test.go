package merge

import (
	"testing"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func TestOverlay(t *testing.T) {
	var w Window
	for _, r := range valuetest.Records(`
		update 1 {"a":1,"b":1}
		update 1 {"b":2,"c":2}
		update 2 {"a":1}
		delete 2
		update 2 {"b":2}
		update 2 {"c":3}
		patch 3 [{"op":"set","path":"/a","value":1}]
		update 3 {"b":2}`) {
		take := w.Merge
		if r.Op == engine.OpUpdate {
			take = w.Overlay
		}
		if err := take(&r); err != nil {
			t.Fatal(err)
		}
	}
	var out engine.Output
	for r := range w.Drain() {
		out.Emit(r)
	}
	valuetest.WantOutput(t, &out, `
		update 1 {"a":1,"b":2,"c":2}
		insert 2 {"b":2,"c":3}
		patch 3 [{"op":"set","path":"/a","value":1},{"op":"set","path":"/b","value":2}]`)
}
