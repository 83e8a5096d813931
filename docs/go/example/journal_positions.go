package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
)

// position is what a checkpoint holds for a file. Its version lets a later release change the format.
type position struct {
	Version int    `json:"version"`
	Line    uint64 `json:"line"`
}

const positionVersion = 1

func lineOf(split engine.Split) (uint64, error) {
	if split.Position == nil {
		return 0, nil
	}
	var p position
	err := versioned.Decode("position of "+split.ID, split.Position, positionVersion, &p)
	return p.Line, err
}

// PositionAt and Generation are the engine.LogSource, which lets a sink keep the positions in its target.
func (*journal) PositionAt(next uint64) ([]byte, error) {
	return json.Marshal(position{positionVersion, next})
}

// Generation is unknown, since nothing tells a file from an earlier one with its name.
func (*journal) Generation(context.Context, engine.Task, string) (string, error) { return "", nil }

// Describe, Compare and Seek are the engine.Seeker, for "checkpoint show" and "checkpoint set".
func (*journal) Describe(split engine.Split) (engine.ShownPosition, error) {
	line, err := lineOf(split)
	return engine.ShownPosition{Text: fmt.Sprintf("after %d lines", line), Next: line}, err
}

func (*journal) Compare(from, to engine.Split) (engine.Distance, error) {
	before, beforeErr := lineOf(from)
	after, afterErr := lineOf(to)
	return engine.DistanceBetween(before, after, "lines"), errors.Join(beforeErr, afterErr)
}

func (j *journal) Seek(_ context.Context, _ engine.Task, splits []engine.Split, to engine.Goal) ([]engine.Split, error) {
	moved := make([]engine.Split, len(splits))
	for i, split := range splits {
		line, err := j.lineAt(split, to)
		if err != nil {
			return nil, err
		}
		moved[i].ID = split.ID
		if moved[i].Position, err = j.PositionAt(line); err != nil {
			return nil, err
		}
	}
	return moved, nil
}

func (j *journal) lineAt(split engine.Split, to engine.Goal) (uint64, error) {
	current, positionErr := lineOf(split)
	lines, fileErr := j.lines(split.ID)
	if err := errors.Join(positionErr, fileErr); err != nil {
		return 0, err
	}
	switch line, isNumber := to.Number(int64(current)); {
	case to == engine.Earliest:
		return 0, nil
	case to == engine.Latest:
		return uint64(len(lines)), nil
	case !isNumber:
		return 0, to.Unknown("earliest, latest, or a number of lines")
	case line < 0 || line > int64(len(lines)):
		return 0, fmt.Errorf("%s has %d lines, so there is no position %d", split.ID, len(lines), line)
	default:
		return uint64(line), nil
	}
}

// Lacks completes the engine.History, by which "verify" works out what a target should hold.
func (j *journal) Lacks(_ context.Context, _ engine.Task, positions map[string][]byte) (string, error) {
	for file, stored := range positions {
		read, positionErr := lineOf(engine.Split{ID: file, Position: stored})
		lines, fileErr := j.lines(file)
		if err := errors.Join(positionErr, fileErr); err != nil {
			return "", err
		}
		if read > uint64(len(lines)) {
			return file + " has lost lines that the job has read", nil
		}
	}
	return "", nil
}
