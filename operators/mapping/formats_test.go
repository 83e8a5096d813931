package mapping_test

import (
	"testing"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value/valuetest"
	"streamctl/operators/convert"
)

// A map lists only the fields whose types it knows, so a format that needs a schema must fill in the others.
func TestMappedRowsSurviveAFormatWithASchema(t *testing.T) {
	for name, c := range map[string]struct {
		config string
		in     engine.Record
		want   string
	}{
		"casts without a schema": {
			`cast: {p: "decimal(10,2)", j: json, n: int}`, valuetest.Record(`append - {"p":"9.905","j":"[1,{}]","n":null,"other":"x"}`),
			`{"p":9.91,"j":"[1,{}]","n":null,"other":"x"}`,
		},
		"computed fields": {
			`{remove: [u, l], set: {o.n: value.id * 2, q: value.m / 8, j: fromJSON("1.5")}}`, typedRecord(),
			`{"id":1,"m":9.90,"o":{"n":2,"k":null},"q":1.2375,"j":1.5}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			out := valuetest.Process(t, open(t, c.config), c.in)
			for _, step := range []string{"to: connect_json", "from: connect_json"} {
				p, err := configtest.Node(t, convert.Operator, step).Open(t.Context(), enginetest.Task(t), nil)
				if err != nil {
					t.Fatal(err)
				}
				if out = valuetest.Process(t, p, out.Records...); len(out.Records) != 1 {
					t.Fatalf("%s rejects %v", step, out.Rejected)
				}
			}
			if got := valuetest.Text(out.Records[0].Value); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
