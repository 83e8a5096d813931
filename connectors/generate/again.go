package generate

import (
	"streamctl/engine"
	"streamctl/engine/seek"
)

var _ seek.Bounded = (*config)(nil)

// Covers implements seek.Bounded.
func (c *config) Covers(_, to engine.Split) (func(*engine.Record) bool, error) {
	at, err := (&reader{config: c}).start(to.Position)
	return func(r *engine.Record) bool { return r.Origin.Position <= at.Emitted }, err
}
