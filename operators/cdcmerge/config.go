// Package cdcmerge is the cdc_merge operator.
package cdcmerge

import (
	"context"
	_ "embed" // for the reference page
	"time"

	"streamctl/engine"
	"streamctl/engine/rows"
)

//go:embed doc.md
var doc string

// Operator is the cdc_merge operator.
var Operator = engine.Type[engine.Operator]{Name: "cdc_merge", Doc: doc, New: func() engine.Operator { return new(config) }}

type config struct {
	MaxRecords   int             `yaml:"max_records" default:"10000" min:"1" doc:"Closes the window once it has taken this many changes."`
	MaxBytes     engine.ByteSize `yaml:"max_bytes" default:"5MB" min:"1" doc:"Closes the window once the merged changes in it take this much memory."`
	MaxWait      time.Duration   `yaml:"max_wait" default:"50ms" min:"1ms" doc:"Closes the window this long after its first change."`
	Materialize  bool            `yaml:"materialize" doc:"Keeps every row in checkpointed state, turns patches into whole rows, and supplies the row before each change."`
	SplitUpdates bool            `yaml:"split_updates" doc:"Emits an update as a delete followed by an insert."`
}

func (c *config) Traits() engine.OperatorTraits {
	traits := engine.OperatorTraits{Needs: engine.Structured, Keyed: true, KeepsFields: true, Effect: engine.OnlyMerges, MaxWait: c.MaxWait, RowSettings: c.RowSettings}
	if c.Materialize {
		traits.Stateful, traits.Gives, traits.Stores = true, engine.Changes, "every row"
	}
	return traits
}

func (c *config) Open(_ context.Context, task engine.Task, state engine.State) (engine.Processor, error) {
	settings := *c
	if task.Rekeyed {
		settings.MaxRecords = 1
	}
	p := &processor{config: &settings, sourceOf: map[engine.Table]string{}}
	if c.Materialize {
		p.keeper = &rows.Keeper{State: state, Task: task, Whole: true}
	}
	return p, nil
}
