package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"streamctl/engine"
)

const (
	// chunkSize is how much is read at a time.
	chunkSize = 256 << 10
	// pollInterval is how often something that cannot be waited for is looked at.
	pollInterval = 100 * time.Millisecond
)

// progress is the state in which a step leaves an input.
type progress uint8

const (
	busy progress = iota
	// idle means that nothing is at hand, but more may come.
	idle
	ended
)

// input is a file or standard input.
type input interface {
	// step does a bounded amount of work, and never waits for data.
	step(out *engine.Output) (progress, error)
	// name is what messages call the input.
	name() string
	close() error
}

type reader struct {
	config *sourceConfig
	task   engine.Task
	// chunk is the buffer that all files are read through.
	chunk []byte
	// wake is signalled when standard input has delivered something.
	wake chan struct{}

	splits []trackedSplit
	// inputs are those that have not ended. It is the turn of inputs[turn].
	inputs []input
	turn   int
	// failure is held back until the records before it have been delivered.
	failure error
}

type trackedSplit struct {
	id string
	at *position
	// dormant is the stored position of a file that paths no longer covers. It is kept in case that changes.
	dormant []byte
}

func (r *reader) Add(_ context.Context, splits []engine.Split) error {
	for _, split := range splits {
		path, named, covered := r.config.locate(split.ID)
		if !covered {
			r.splits = append(r.splits, trackedSplit{id: split.ID, dormant: split.Position})
			continue
		}
		at, err := r.config.restorePosition(split.ID, split.Position)
		if err != nil {
			return fmt.Errorf("%s: %w", split.ID, err)
		}
		if split.ID == stdinPath {
			r.inputs = append(r.inputs, newStdinInput(r, &at))
		} else {
			if named && split.Position == nil {
				if err := requireFile(path); err != nil {
					return err
				}
			}
			r.inputs = append(r.inputs, newFileInput(r, split.ID, path, &at))
		}
		r.splits = append(r.splits, trackedSplit{id: split.ID, at: &at})
	}
	return nil
}

// endless reports whether inputs take turns for good, and new ones may be added.
func (r *reader) endless() bool { return r.config.Follow && !r.task.Once }

func (r *reader) Poll(ctx context.Context, out *engine.Output) error {
	before := produced(out)
	for produced(out) == before {
		switch {
		case r.failure != nil:
			return r.failure
		case ctx.Err() != nil:
			return ctx.Err()
		case r.turn < len(r.inputs):
			if r.step(out) == idle && !r.endless() && produced(out) == before {
				r.pause(ctx)
			}
		case r.endless():
			r.turn = 0
			r.pause(ctx)
			return nil
		default:
			return io.EOF
		}
	}
	return nil
}

func produced(out *engine.Output) int { return len(out.Records) + len(out.Rejected) }

func (r *reader) step(out *engine.Output) progress {
	in := r.inputs[r.turn]
	state, err := in.step(out)
	if err == nil && state == ended {
		r.inputs = slices.Delete(r.inputs, r.turn, r.turn+1)
		err = in.close()
	}
	if err != nil {
		r.failure = fmt.Errorf("%s: %w", in.name(), err)
	}
	if state == idle && r.endless() {
		r.turn++
	}
	return state
}

func (r *reader) pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-r.wake:
	case <-time.After(pollInterval):
	}
}

func (r *reader) Snapshot() (_ []engine.Split, err error) {
	splits := make([]engine.Split, len(r.splits))
	for i, split := range r.splits {
		splits[i] = engine.Split{ID: split.id, Position: split.dormant}
		if split.at == nil {
			continue
		}
		if splits[i].Position, err = json.Marshal(split.at); err != nil {
			return nil, err
		}
	}
	return splits, nil
}

func (r *reader) Close() (err error) {
	for _, in := range r.inputs {
		err = errors.Join(err, in.close())
	}
	return err
}
