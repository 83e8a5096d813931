package main

import (
	"context"
	"errors"
	"time"

	"streamctl/engine"
)

var clockType = engine.Type[engine.Operator]{
	Name: "clock",
	Doc:  "Takes each record's event time from a field.",
	New:  func() engine.Operator { return new(clock) },
}

// clock is the operator's config and, since it keeps nothing, also its processor.
type clock struct {
	Field    string        `yaml:"field" default:"at" doc:"Field with an RFC 3339 time."`
	MaxDelay time.Duration `yaml:"max_delay" doc:"How far a line may be behind an earlier one of its file."`
}

// Traits sets Timing, so the engine follows the times of each split and sends watermarks downstream.
func (c *clock) Traits() engine.OperatorTraits {
	return engine.OperatorTraits{Needs: engine.Structured, KeepsFields: true, Timing: &engine.Timing{MaxDelay: c.MaxDelay, MaxAhead: time.Hour}}
}

func (c *clock) Open(context.Context, engine.Task, engine.State) (engine.Processor, error) {
	return c, nil
}

func (c *clock) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		at, err := time.Parse(time.RFC3339, batch[i].Value.Get(c.Field).Text())
		if err != nil {
			out.Reject(&batch[i], errors.New("the field "+c.Field+" holds no RFC 3339 time"))
			continue
		}
		out.Emit(&batch[i]).Time = at
	}
	return nil
}

func (*clock) Flush(*engine.Output) error { return nil }
