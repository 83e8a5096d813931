package keyby_test

import (
	"testing"

	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value/valuetest"
	"streamctl/operators/keyby"
)

func TestKeys(t *testing.T) {
	for name, c := range map[string]struct{ config, in, want string }{
		"own key":             {`{}`, `insert {"id":1} {"a":2}`, `insert {"id":1} {"a":2}`},
		"fields":              {`fields: [b, a]`, `append - {"a":1,"b":null}`, `append {"b":null,"a":1} {"a":1,"b":null}`},
		"nested":              {`fields: a.b`, `insert - {"a":{"b":1}}`, `insert {"a.b":1} {"a":{"b":1}}`},
		"dotted name":         {`fields: a.b`, `insert - {"a":{"b":1},"a.b":2}`, `insert {"a.b":2} {"a":{"b":1},"a.b":2}`},
		"absent":              {`fields: a`, `insert {"id":1} {"b":1}`, `rejected: no field "a"`},
		"only in the key":     {`fields: a`, `insert {"a":1} {"b":1}`, `insert {"a":1} {"b":1}`},
		"delete":              {`fields: [a, b]`, `delete {"b":2} - {"a":1,"b":null}`, `delete {"a":1,"b":2} - {"a":1,"b":null}`},
		"bare delete":         {`fields: a`, `delete {"id":2}`, `rejected: no field "a"`},
		"patch":               {`fields: id`, `patch {"id":2} []`, `patch {"id":2} []`},
		"patch rekey":         {`fields: a`, `patch {"id":2} []`, `rejected: materialize`},
		"fence":               {`fields: a`, `truncate`, `truncate`},
		"read of a known row": {`fields: a`, `read - {"a":2} {"a":1}`, "delete {\"a\":1} - {\"a\":1}\nread {\"a\":2} {\"a\":2} {\"a\":1}"},
		"same key":            {`fields: a`, `update - {"a":1.0} {"a":1}`, `update {"a":1.0} {"a":1.0} {"a":1}`},
		"changed key":         {`fields: a`, `update - {"a":2} {"a":1}`, "delete {\"a\":1} - {\"a\":1}\nupdate {\"a\":2} {\"a\":2} {\"a\":1}"},
		"unknown old key":     {`fields: a`, `update - {"a":2} {"id":1}`, `update {"a":2} {"a":2} {"id":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := configtest.Node(t, keyby.Operator, c.config).Open(t.Context(), enginetest.Task(t), nil)
			if err != nil {
				t.Fatal(err)
			}
			valuetest.WantOutput(t, valuetest.Process(t, p, valuetest.Records(c.in)...), c.want)
		})
	}
}
