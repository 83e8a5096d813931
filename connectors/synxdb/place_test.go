package synxdb

import (
	"reflect"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func TestPlace(t *testing.T) {
	const table = "public.items"
	for _, c := range []struct {
		keys, record string
		want         engine.Place
	}{
		{"", `update {"id":1} {"id":1}`, engine.Place{Name: table, Replaces: true, Key: []string{"id"}}},
		{"", `delete {"ID":1}`, engine.Place{Name: table, Replaces: true, Key: []string{"ID"}}},
		{"", `append {"id":1} {"id":1}`, engine.Place{Name: table, Key: []string{"id"}}},
		{"upsert: true", `append {"id":1}`, engine.Place{Name: table, Replaces: true, Key: []string{"id"}}},
		{"key: [name, city]", `update {"id":1} {"id":1,"Name":"a"}`, engine.Place{Name: table, Replaces: true, Key: []string{"Name", "city"}, KeyChosen: true}},
		{"key: absent", `update {"id":1} {"id":1}`, engine.Place{}},
	} {
		config := newConfig(t, c.keys)
		if got := config.placeIn(items(config), new(valuetest.Record(c.record))); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s with %q: got %+v, want %+v", c.record, c.keys, got, c.want)
		}
	}
}
