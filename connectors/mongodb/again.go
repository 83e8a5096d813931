package mongodb

import (
	"streamctl/engine"
)

// Covers implements engine.SourceTraits.Covers. A copy has no place in the order of the changes, and belongs to the one that called for it.
func (*config) Covers(_, to engine.Split) (func(*engine.Record) bool, error) {
	p, err := decodePosition(to.Position)
	if err != nil || len(p.Copies) > 0 {
		return nil, err
	}
	copies := copyOrigin(0).Split
	return func(r *engine.Record) bool {
		return r.Origin.Split == copies || r.Origin.Position <= uint64(p.Frontier)
	}, nil
}
