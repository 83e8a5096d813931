package generate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
)

func emittedIn(split engine.Split) (uint64, error) {
	var at position
	err := versioned.Decode("position", split.Position, positionVersion, &at)
	return at.Emitted, err
}

// Describe implements engine.Seeker.
func (*config) Describe(split engine.Split) (engine.ShownPosition, error) {
	emitted, err := emittedIn(split)
	return engine.ShownPosition{Text: fmt.Sprintf("after %d changes", emitted), Details: map[string]uint64{"emitted": emitted}}, err
}

// Seek implements engine.Seeker.
func (c *config) Seek(_ context.Context, _ engine.Task, splits []engine.Split, to engine.Goal) ([]engine.Split, error) {
	at, err := (&reader{config: c}).start(splits[0].Position)
	if err != nil {
		return nil, err
	}
	emitted, isNumber := to.Number(int64(at.Emitted))
	switch {
	case to == engine.Earliest:
		emitted = 0
	case to == engine.Latest && c.Count == 0:
		return nil, errors.New("without count the stream has no end; give a number of changes")
	case to == engine.Latest:
		emitted = c.Count
	case !isNumber:
		return nil, to.Unknown("earliest, latest, the number of changes to start after, +N or -N")
	case emitted < 0, c.Count > 0 && emitted > c.Count:
		return nil, fmt.Errorf("the stream has no place after %d changes", emitted)
	}
	at.Emitted = uint64(emitted)
	stored, err := json.Marshal(at)
	return []engine.Split{{ID: splitID, Position: stored}}, err
}

// Compare implements engine.Seeker.
func (*config) Compare(from, to engine.Split) (engine.Distance, error) {
	before, beforeErr := emittedIn(from)
	after, afterErr := emittedIn(to)
	return engine.DistanceBetween(before, after, "changes"), errors.Join(beforeErr, afterErr)
}
