package synxdb

import (
	"testing"

	"streamctl/connectors/synxdb/internal/coltype"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func TestAnEmptyCellIsNullUnlessItsColumnHoldsText(t *testing.T) {
	c := newConfig(t, "")
	for _, typeName := range []string{"int4", "numeric", "bool", "date", "uuid", "jsonb"} {
		table := items(c)
		table.columns[2].Type = coltype.New(typeName, -1, false)
		steps, misfits := newCompiler(c, new(history)).compile(changesOf(table, []engine.Record{
			{Marks: engine.Cells, Value: valuetest.JSON(`{"id":"1","name":"","city":""}`)},
			{Marks: engine.Cells, Value: valuetest.JSON(`["2","",""]`)},
		}))
		if len(misfits) > 0 || len(steps) != 1 || string(steps[0].rows) != "1\t\t\\N\n2\t\t\\N\n" {
			t.Errorf("%s: got the misfits %v and the steps %+v", typeName, misfits, steps)
		}
	}
}
