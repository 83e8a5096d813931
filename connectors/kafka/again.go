package kafka

import (
	"streamctl/engine"
	"streamctl/engine/seek"
)

var (
	_ seek.Refiller = (*sourceConfig)(nil)
	_ seek.Bounded  = (*sourceConfig)(nil)
)

// Again implements seek.Refiller.
func (c *sourceConfig) Again() engine.Source {
	again := *c
	if again.Group = ""; c.Start == startLatest {
		again.Start = startEarliest
	}
	return &again
}

// Covers implements seek.Bounded.
func (*sourceConfig) Covers(_, to engine.Split) (func(*engine.Record) bool, error) {
	p, err := newPartition(to)
	return func(r *engine.Record) bool { return r.Origin.Position < uint64(p.Next) }, err
}
