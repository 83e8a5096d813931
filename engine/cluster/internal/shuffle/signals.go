package shuffle

import (
	"streamctl/engine"
	"streamctl/engine/internal/align"
	"streamctl/engine/kit/recordcodec"
)

// fenceCopy is one sender's copy of a fence, as messages and checkpoints hold it.
type fenceCopy struct {
	ID      align.FenceID   `json:"id"`
	Records []encodedFenced `json:"records,omitempty"`
}

type encodedFenced struct {
	Input  int    `json:"input,omitempty"`
	Record []byte `json:"record"`
}

func newFenceCopy(id align.FenceID, records []align.Fenced) *fenceCopy {
	c := &fenceCopy{ID: id}
	for _, fenced := range records {
		c.Records = append(c.Records, encodedFenced{fenced.Input, []byte(encodeAlone(&fenced.Record))})
	}
	return c
}

// copyOfFormat1 returns the copy for a fence that format 1 sent as a bare record. Those have no id, and pair up by their order.
func copyOfFormat1(r *engine.Record) *fenceCopy {
	return newFenceCopy(align.FenceID{Source: r.Origin.Source, Split: r.Origin.Split}, []align.Fenced{{Record: *r}})
}

func (c *fenceCopy) decode() ([]align.Fenced, error) {
	records := make([]align.Fenced, len(c.Records))
	for i, encoded := range c.Records {
		r, err := new(recordcodec.Decoder).Decode(string(encoded.Record))
		if err != nil {
			return nil, err
		}
		records[i] = align.Fenced{Input: encoded.Input, Record: r}
	}
	return records, nil
}

// report is a sender's progress in event time.
type report struct {
	align.Progress
	// Run is the cluster's. That a sender was idle or had ended says nothing of a later run.
	Run string `json:"run"`
}
