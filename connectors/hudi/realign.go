package hudi

import (
	"context"
	"encoding/json"

	"streamctl/engine"
)

// Realign implements engine.PositionKeeper. The sink never skips a record by its offset, so its state need only note that repeats are wanted.
func (*config) Realign(_ context.Context, task engine.Task, state []byte, change engine.Realignment) (engine.Realigned, error) {
	realigned := engine.Realigned{State: state}
	if change.Repeats && state != nil {
		b, err := decodeBatch(state)
		if err != nil {
			return realigned, err
		}
		b.Chosen = true
		if realigned.State, err = json.Marshal(b); err != nil {
			return realigned, err
		}
	}
	if change.Repeats {
		realigned.Effects = append(realigned.Effects, "commits repeated records again: an upsert table replaces their rows, and an append table holds them twice")
	}
	if task.Repeatable {
		realigned.Effects = append(realigned.Effects, "keeps a partition's old offset in its commit metadata until it commits a record from there; the checkpoint takes precedence")
	}
	return realigned, nil
}
