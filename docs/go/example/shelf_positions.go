package main

import (
	"context"
	"encoding/json"

	"streamctl/engine"
)

// The methods here are the engine.PositionKeeper. A sink that drops repeats needs all three.

func splitName(source, split string) string { return source + "/" + split }

// Positions lets a job that has lost its checkpoints go on where the file left off.
func (s *shelf) Positions(_ context.Context, task engine.Task, source string, splits []string) (map[string]uint64, error) {
	c, _, err := s.load()
	if err != nil || c.Feed != task.Feed {
		return nil, err
	}
	positions := map[string]uint64{}
	for _, split := range splits {
		if next, known := c.Next[splitName(source, split)]; known {
			positions[split] = next
		}
	}
	return positions, nil
}

// Realign notes that the file's positions count no longer. Otherwise Write would drop what "checkpoint set" sends again.
func (*shelf) Realign(_ context.Context, _ engine.Task, stored []byte, change engine.Realignment) (realigned engine.Realigned, _ error) {
	state, err := readState(stored)
	if err != nil {
		return realigned, err
	}
	if change.Repeats {
		realigned.Effects = []string{"writes repeated rows again"}
	}
	state.Moved = true
	realigned.State, err = json.Marshal(state)
	return realigned, err
}

// WriteLate takes the dead letters of "replay", whose positions Write would take for repeats.
func (*shelf) WriteLate(_ context.Context, opened engine.Writer, batch []engine.Record, rejects *engine.Rejects) error {
	w, err := engine.OwnWriter[*shelfWriter](opened)
	if err != nil {
		return err
	}
	for i := range batch {
		w.take(&batch[i], false, rejects)
	}
	return nil
}
