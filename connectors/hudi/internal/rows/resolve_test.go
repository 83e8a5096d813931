package rows

import (
	"testing"

	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
)

func TestFilesAreResolvedByName(t *testing.T) {
	record := func(fields string) *Type {
		parsed, err := Parse(`{"type": "record", "name": "r", "namespace": "my-shop", "fields": [` + fields + `]}`)
		testkit.Must(t, err)
		return parsed
	}
	encode := func(as *Type, row string) string {
		datum, err := new(Encoder).Encode(as, valuetest.JSON(row))
		testkit.Must(t, err)
		return string(datum)
	}
	stored := record(`{"name": "id", "type": "int"}, {"name": "gone", "type": {"type": "array", "items": "string"}},
		{"name": "state", "type": {"type": "enum", "name": "s", "symbols": ["A"]}}, {"name": "n", "type": ["null", "float"]}`)
	now := record(`{"name": "id", "type": "long"}, {"name": "n", "type": "double", "default": 1}, {"name": "tag", "type": ["string", "null"], "default": "x"},
		{"name": "day", "type": {"type": "int", "logicalType": "date"}, "default": 1}, {"name": "state", "type": {"type": "enum", "name": "s", "symbols": ["B", "A"]}}`)
	testkit.WantError(t, now.Resolves(stored), `field "n": it was nullable`)

	kept := now.Keeping(stored)
	testkit.Must(t, kept.Resolves(stored))
	got, err := kept.Upgrade(nil, stored, []byte(encode(stored, `{"id":1,"gone":["a"],"state":"A","n":0.5}`)))
	testkit.Must(t, err)
	if want := encode(kept, `{"id":1,"n":0.5,"tag":"x","day":"1970-01-02","state":"A","gone":["a"]}`); string(got) != want {
		t.Errorf("the row is %q, want %q", got, want)
	}
	_, err = kept.Avro()
	testkit.Must(t, err)
	if now.Keeping(now) != now {
		t.Error("a file of the table's own schema changes it")
	}
	testkit.WantError(t, record(`{"name": "more", "type": "int"}`).Resolves(stored), "no default")
}
