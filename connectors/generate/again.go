package generate

import (
	"streamctl/engine"
)

// Covers implements engine.SourceTraits.Covers.
func (c *config) Covers(_, to engine.Split) (func(*engine.Record) bool, error) {
	at, err := (&reader{config: c}).start(to.Position)
	return func(r *engine.Record) bool { return r.Origin.Position <= at.Emitted }, err
}
