package mongodb

import (
	"slices"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func TestOnlyANewJobsOpeningReadsAreFirst(t *testing.T) {
	for resumed, want := range map[bool][]bool{false: {true, false, false}, true: {false, false, false}} {
		r, records := &reader{task: engine.Task{Resumed: resumed}}, valuetest.Records("read 1 {}\ninsert 2 {}\nread 1 {}")
		var got []bool
		for i := range records {
			r.markFirst(records[i : i+1])
			got = append(got, records[i].Marks.Has(engine.First))
		}
		if !slices.Equal(got, want) {
			t.Errorf("resumed: %t: got %v, want %v", resumed, got, want)
		}
	}
}
