package keyedstate

import (
	"context"
	"errors"
	"math"
	"slices"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/value"
)

// chain is the blobs that make up a state in a checkpoint, oldest first.
//
// Each checkpoint adds a blob with what has changed. To keep the chain from
// growing for ever, it also copies whole key groups, in turn, at a pace that the
// changes set. Once a pass has copied every group, the blobs from before that
// pass are dropped. So the chain stays within about three times the state's size.
type chain struct {
	parts []checkpoint.KeyedState
	// The parts from passStart on belong to the current pass, which has copied so many groups.
	passStart, copied int
	// credit is how many bytes the pass may copy. A group is copied whole, which can leave a debt.
	credit int64
	// open is the blob of the coming checkpoint, or nil. absorbed is how much of it came from earlier blobs.
	open     *logWriter
	absorbed int64
}

const (
	// Each changed byte pays for copying copyRatio bytes, and any change for leastCredit, so that a small state stays one blob.
	copyRatio, leastCredit = 2, 32 << 10
	// mostAbsorbed bounds the small blobs that one checkpoint rewrites to keep their number low.
	mostAbsorbed = 8 << 20
)

func (s *State) restore(stored []checkpoint.KeyedState) error {
	c, copiedIn := &s.chain, lastCopies(stored)
	for i, part := range stored {
		mine := groupsOf(part).within(s.groups)
		if mine.count() <= 0 {
			continue
		}
		if err := readLog(s.ctx, s.blobs, part.Blob, mine, restorer{s, mine, i, copiedIn}); err != nil {
			return err
		}
		if groupsOf(part) != s.groups {
			// The blob stays, shared with its other groups' new owners, until a pass has replaced it.
			part = checkpoint.KeyedState{First: mine.First, Last: mine.Last, Blob: part.Blob}
		}
		if c.parts, c.copied = append(c.parts, part), 0; part.Uncopied == 0 {
			c.passStart = len(c.parts)
		} else {
			c.copied = s.groups.count() - part.Uncopied
		}
	}
	return s.settle()
}

// lastCopies returns, for each key group, the place of the last part that is known to hold all of it, or else zero.
// What earlier parts say of that group need not be restored.
func lastCopies(stored []checkpoint.KeyedState) []int {
	copiedIn := make([]int, keys.Groups)
	for i, part := range stored {
		first := part.First
		if i > 0 && groupsOf(stored[i-1]) == groupsOf(part) && stored[i-1].Uncopied > 0 {
			first = part.Last + 1 - stored[i-1].Uncopied
		} else if part.Uncopied == 0 {
			continue // It may be a whole pass, but also any blob from before a change of parallelism.
		}
		for group := max(first, 0); group <= min(part.Last-part.Uncopied, keys.Groups-1); group++ {
			copiedIn[group] = i
		}
	}
	return copiedIn
}

// restorer fills a state from a blob that counts for the given groups.
type restorer struct {
	state  *State
	groups Groups
	// place is the blob's in the checkpoint, and copiedIn the result of lastCopies.
	place    int
	copiedIn []int
}

func (r restorer) clear(table engine.Table) error { return r.state.remove(table, r.groups) }

func (r restorer) row(table engine.Table, key string, v value.Value) error {
	s, group := r.state, keys.StateGroup([]byte(key))
	if r.place < r.copiedIn[group] {
		return nil
	}
	if s.changed.set(shelfOf(group, s.number(table)), key, v); s.changed.bytes < s.space.changeBytes {
		return nil
	}
	return s.settle()
}

// logChanges moves the changes into the blob of the coming checkpoint.
func (s *State) logChanges() error {
	if s.chain.open == nil {
		if err := s.openBlob(); err != nil {
			return err
		}
	}
	log := s.chain.open
	for _, table := range s.cleared {
		if err := log.clear(table); err != nil {
			return err
		}
	}
	s.cleared = nil
	for at := range s.changed.shelves {
		if err := s.copyShelf(s.changed, at); err != nil {
			return err
		}
	}
	return s.settle()
}

func (s *State) copyShelf(from rowStore, at shelf) error {
	table := s.tables[at.table()]
	return from.each(at, func(key string, v value.Value) error { return s.chain.open.row(table, key, v) })
}

// openBlob begins with those of the newest blobs that are not much larger than the new one will be.
func (s *State) openBlob() error {
	c := &s.chain
	blob, err := s.blobs.Create(s.ctx)
	if err != nil {
		return err
	}
	c.open = &logWriter{blob: blob}
	expected := int64(s.changed.bytes) + leastCredit
	if c.credit+expected > 0 {
		expected += sizeOf(c.parts) / int64(s.groups.count())
	}
	keep := len(c.parts)
	for keep > c.passStart && c.parts[keep-1].Blob.Size <= expected+sizeOf(c.parts[keep:]) && sizeOf(c.parts[keep-1:]) <= mostAbsorbed {
		keep--
	}
	for _, part := range c.parts[keep:] {
		if err := readLog(s.ctx, s.blobs, part.Blob, s.groups, c.open); err != nil {
			return err
		}
	}
	c.parts, c.absorbed = c.parts[:keep], c.open.size
	return nil
}

func sizeOf(parts []checkpoint.KeyedState) (size int64) {
	for _, part := range parts {
		size += part.Blob.Size
	}
	return size
}

// earnCredit settles the changes, and leaves a blob open. If they pay for a copy of the whole
// state, that copy starts the chain anew, and they need not be logged besides.
func (s *State) earnCredit() error {
	c := &s.chain
	if small, inMemory := s.rows.(*memoryRows); inMemory && c.open == nil && small.bytes <= copyRatio*s.changed.bytes {
		*c, s.cleared = chain{}, nil
		err := s.openBlob()
		c.credit = math.MaxInt64
		return errors.Join(err, s.settle())
	}
	if err := s.logChanges(); err != nil {
		return err
	}
	c.credit += max(copyRatio*(c.open.size-c.absorbed), leastCredit)
	return nil
}

// Save returns what a checkpoint must hold to give the state back.
func (s *State) Save() ([]checkpoint.KeyedState, error) {
	c := &s.chain
	if c.open == nil && len(s.cleared)+len(s.changed.shelves) == 0 {
		return slices.Clone(c.parts), nil
	}
	if err := s.earnCredit(); err != nil {
		return nil, err
	}
	for ; c.credit > 0 && c.copied < s.groups.count(); c.copied++ {
		before := c.open.size
		for table := range s.tables {
			if err := s.copyShelf(s.rows, shelfOf(s.groups.First+c.copied, table)); err != nil {
				return nil, err
			}
		}
		c.credit -= c.open.size - before
	}
	blob, err := c.open.seal()
	if c.open = nil; err != nil {
		return nil, err
	}
	uncopied := s.groups.count() - c.copied
	c.parts = append(c.parts, checkpoint.KeyedState{First: s.groups.First, Last: s.groups.Last, Blob: blob, Uncopied: uncopied})
	if uncopied == 0 {
		c.parts = c.parts[c.passStart:]
		c.passStart, c.copied, c.credit = len(c.parts), 0, min(c.credit, 0)
	}
	return slices.Clone(c.parts), nil
}

// Close discards the blob that no checkpoint will name.
func (s *State) Close() error {
	if s.chain.open == nil {
		return nil
	}
	return s.chain.open.blob.Discard()
}

// Extract copies what a stored state holds of the given groups to another store.
func Extract(ctx context.Context, from, to checkpoint.BlobStore, stored []checkpoint.KeyedState, groups Groups) (copies []checkpoint.KeyedState, err error) {
	for _, part := range stored {
		wanted := groupsOf(part).within(groups)
		if wanted.count() <= 0 {
			continue
		}
		blob, err := to.Create(ctx)
		if err != nil {
			return nil, err
		}
		log, copied := &logWriter{blob: blob}, checkpoint.KeyedState{First: wanted.First, Last: wanted.Last}
		if err := readLog(ctx, from, part.Blob, wanted, log); err != nil {
			return nil, errors.Join(err, blob.Discard())
		}
		if copied.Blob, err = log.seal(); err != nil {
			return nil, err
		}
		copies = append(copies, copied)
	}
	return copies, nil
}
