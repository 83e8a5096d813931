package file

import (
	"errors"

	"streamctl/engine"
)

// Covers implements engine.SourceTraits.Covers.
// It returns nil unless the two are known to stand in the same file, with no rotated one left to read.
func (*sourceConfig) Covers(from, to engine.Split) (func(*engine.Record) bool, error) {
	behind, behindErr := decodeSplit(from.Position)
	ahead, aheadErr := decodeSplit(to.Position)
	if err := errors.Join(behindErr, aheadErr); err != nil || ahead.latest() == nil || ahead.unreadRotated()+behind.unreadRotated() > 0 {
		return nil, err
	}
	generation := behind.Generations
	if f := behind.latest(); f != nil {
		generation = f.Generation
	}
	neverRotated := ahead.Generations == 1 && generation == 0
	if !neverRotated && (behind.latest() == nil || !behind.latest().isSameFile(ahead.latest())) {
		return nil, nil
	}
	next, _ := ahead.latest().nextOrigin()
	return func(r *engine.Record) bool { return r.Origin.Index == generation && r.Origin.Position < next }, nil
}

// isSameFile also compares the starts, since a file that is copied and truncated keeps its identity.
func (f *trackedFile) isSameFile(other *trackedFile) bool {
	return f.Stamp.identity == other.Stamp.identity && (f.Sums.beginLike(&other.Sums) || f.Head.Length > 0 && f.Head == other.Head)
}
