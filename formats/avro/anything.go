package avro

import (
	"slices"

	"streamctl/engine/value"
)

// anythingName is the record, with a nullable field for each type, in which Confluent's converter writes a value that has no schema.
const anythingName = confluentNamespace + ".Anything"

// AnythingSchema is the definition of that record.
const AnythingSchema = `{"type":"record","name":"Anything","namespace":"` + confluentNamespace + `","fields":[
{"name":"boolean","type":["null","boolean"],"default":null},
{"name":"bytes","type":["null","bytes"],"default":null},
{"name":"double","type":["null","double"],"default":null},
{"name":"float","type":["null","float"],"default":null},
{"name":"int","type":["null","int"],"default":null},
{"name":"long","type":["null","long"],"default":null},
{"name":"string","type":["null","string"],"default":null},
{"name":"array","type":["null",{"type":"array","items":"Anything"}],"default":null},
{"name":"map","type":["null",{"type":"array","items":{"type":"record","name":"MapEntry","fields":[
{"name":"key","type":"Anything"},{"name":"value","type":"Anything"}]}}],"default":null}]}`

// writeAnything puts a scalar into the field for its type, and null into the others.
func (w *writer) writeAnything(n *node, v value.Value) error {
	holder := slices.IndexFunc(n.fields, func(f field) bool {
		i := f.soleBranch()
		return i >= 0 && f.branches[i].avroType != typeFloat && f.branches[i].kind() == v.Kind()
	})
	if holder < 0 {
		return mismatch(v, n.name)
	}
	for i, f := range n.fields {
		member := value.Null()
		if i == holder {
			member = v
		}
		if err := w.write(f.node, member); err != nil {
			return inField(f.name, err)
		}
	}
	return nil
}
