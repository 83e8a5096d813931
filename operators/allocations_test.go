// Package operators_test pins the allocations of the paths that every record takes. Unlike
// times, they do not vary with the machine.
package operators_test

import (
	"fmt"
	"testing"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/operators/cdcmerge"
	"streamctl/operators/convert"
	"streamctl/operators/filter"
	"streamctl/operators/keyby"
	"streamctl/operators/mapping"
)

func TestAllocationsPerRecord(t *testing.T) {
	const (
		records  = 200
		row      = `{"id":%d,"name":"lamp","paid":true}`
		event    = `{"before":null,"after":` + row + `,"source":{"db":"shop","table":"items","ts_ms":1},"op":"u"}`
		columns  = `[{"type":"int32","field":"id"},{"type":"string","field":"name"},{"type":"boolean","field":"paid"}]`
		envelope = `{"schema":{"type":"struct","fields":[{"type":"struct","field":"after","fields":` + columns + `}]},"payload":` + event + `}`
	)
	for _, c := range []struct {
		operator   engine.Type[engine.Operator]
		keys, text string
		parse      func(string) value.Value
		most       float64
	}{
		{convert.Operator, "from: json", row, value.Raw, 1},
		{convert.Operator, "from: delimited", "%d,lamp,true", value.Raw, 1},
		{convert.Operator, "to: json", row, valuetest.JSON, 1},
		{convert.Operator, "from: debezium", event, value.Raw, 2},
		{convert.Operator, "from: debezium", envelope, value.Raw, 3},
		{convert.Operator, "to: debezium", row, valuetest.JSON, 7},
		{keyby.Operator, "{}", row, valuetest.JSON, 0},
		{keyby.Operator, "fields: _id", row, valuetest.JSON, 1},
		{keyby.Operator, "fields: id", row, valuetest.JSON, 3},
		{filter.Operator, "where: value.paid", row, valuetest.JSON, 3},
		{mapping.Operator, "remove: paid", row, valuetest.JSON, 4},
		{cdcmerge.Operator, "{}", row, valuetest.JSON, 1},
	} {
		batch := make([]engine.Record, records)
		for i := range batch {
			batch[i] = engine.Record{Op: engine.OpInsert, Key: c.parse(fmt.Sprintf(`{"_id":%d}`, i)), Value: c.parse(fmt.Sprintf(c.text, i))}
		}
		p, err := configtest.Node(t, c.operator, c.keys).Open(t.Context(), enginetest.Task(t), nil)
		if err != nil {
			t.Fatal(err)
		}
		var out engine.Output
		perBatch := testing.AllocsPerRun(10, func() {
			if out.Records = out.Records[:0]; p.Process(batch, &out) != nil || p.Flush(&out) != nil || len(out.Records) != records {
				t.Fatalf("%s with %s gives %d records and rejects %v", c.operator.Name, c.keys, len(out.Records), out.Rejected)
			}
		})
		const perBatchSlack = 10
		if perBatch > c.most*records+perBatchSlack {
			t.Errorf("%s with %s allocates %.1f times per record of %.30s, want at most %v", c.operator.Name, c.keys, perBatch/records, c.text, c.most)
		}
	}
}
