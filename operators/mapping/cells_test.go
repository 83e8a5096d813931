package mapping_test

import (
	"testing"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func TestOnlyAnEmptyCellIsCastToNull(t *testing.T) {
	row := valuetest.JSON(`{"a":"","b":"","c":""}`)
	out := valuetest.Process(t, open(t, "cast: {a: int, b: string, c: date}"), engine.Record{Marks: engine.Cells, Value: row}, engine.Record{Value: row})
	if len(out.Records) != 1 || len(out.Rejected) != 1 || out.Records[0].Value != valuetest.JSON(`{"a":null,"b":"","c":null}`) {
		t.Errorf("got %+v", out)
	}
}
