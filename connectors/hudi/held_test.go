package hudi

import (
	"errors"
	"testing"

	"streamctl/checkpoint"
	"streamctl/connectors/hudi/huditest"
	"streamctl/engine"
)

func TestEarlyCheckpointsMakeNoCommitAndFewBlobs(t *testing.T) {
	batches := huditest.Changes(100, 5, 5, true)
	j, table := newJob(t, "commit_interval: 0s")
	p, err := j.Start(nil)
	must(t, err)
	var first checkpoint.Blob
	named := map[string]bool{}
	for i, batch := range batches {
		must(t, p.Add(batch...))
		prepared, err := p.Prepare(t.Context(), engine.Barrier{Early: true}, &p.Rejects)
		must(t, err)
		if i == 0 {
			first = prepared.Held[0]
		}
		if len(prepared.Staged) > 0 || len(prepared.Held) > 1+mostSmallBlobs || prepared.Held[0] != first {
			t.Fatalf("early checkpoint %d stages %d batches, and holds %v", i, len(prepared.Staged), prepared.Held)
		}
		for _, blob := range prepared.Held {
			named[blob.Name] = true
		}
	}
	if len(named) <= len(batches) {
		t.Errorf("the checkpoints name %d blobs, and not one for each of the %d batches and for each join", len(named), len(batches))
	}
	must(t, errors.Join(p.Checkpoint(false), p.Close()))
	huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(batches)...)
	if got := len(table.Commits()); got != 1 {
		t.Errorf("there are %d commits, want 1", got)
	}
}
