package generate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
	"streamctl/engine/seek"
)

var _ seek.Source = (*config)(nil)

func emittedIn(split engine.Split) (uint64, error) {
	var at position
	err := versioned.Decode("position", split.Position, positionVersion, &at)
	return at.Emitted, err
}

// Describe implements seek.Source.
func (*config) Describe(split engine.Split) (seek.Place, error) {
	emitted, err := emittedIn(split)
	return seek.Place{Text: fmt.Sprintf("after %d changes", emitted), Details: map[string]uint64{"emitted": emitted}}, err
}

// Seek implements seek.Source.
func (c *config) Seek(_ context.Context, _ engine.Task, splits []engine.Split, to seek.Goal) ([]engine.Split, error) {
	at, err := (&reader{config: c}).start(splits[0].Position)
	if err != nil {
		return nil, err
	}
	emitted, isNumber := to.Number(int64(at.Emitted))
	switch {
	case to == seek.Earliest:
		emitted = 0
	case to == seek.Latest && c.Count == 0:
		return nil, errors.New("without count the stream has no end; give a number of changes")
	case to == seek.Latest:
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

// Compare implements seek.Source.
func (*config) Compare(from, to engine.Split) (seek.Distance, error) {
	before, beforeErr := emittedIn(from)
	after, afterErr := emittedIn(to)
	return seek.Between(before, after, "changes"), errors.Join(beforeErr, afterErr)
}
