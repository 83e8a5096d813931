package kafka

import (
	"streamctl/engine"
)

// reading returns the config as it applies to a task.
func (c *sourceConfig) reading(reading engine.Reading) *sourceConfig {
	if reading == engine.AsConfigured {
		return c
	}
	again := *c
	again.Group = ""
	if reading == engine.Everything {
		// The last change of a row may have been in a gap.
		again.Start, again.OnGap = startEarliest, "stop"
	} else if c.Start == startLatest {
		again.Start = startEarliest
	}
	return &again
}

// Covers implements engine.SourceTraits.Covers.
func (*sourceConfig) Covers(_, to engine.Split) (func(*engine.Record) bool, error) {
	p, err := newPartition(to)
	return func(r *engine.Record) bool { return r.Origin.Position < uint64(p.Next) }, err
}
