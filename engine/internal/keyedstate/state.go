// Package keyedstate keeps an operator's rows by table and key: in memory while
// they are few, and on disk beyond that. A checkpoint holds them as a log of
// changes, so that its cost follows what changed.
package keyedstate

import (
	"context"
	"errors"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/value"
)

// Groups is the key groups from First to Last, both included.
type Groups struct{ First, Last int }

// Share returns the groups of one of several owners. Each has a contiguous range.
func Share(owner, owners int) Groups {
	start := func(i int) int { return (i*keys.Groups + owners - 1) / owners }
	return Groups{start(owner), start(owner+1) - 1}
}

// Owner returns whose Share holds a group.
func Owner(group, owners int) int { return group * owners / keys.Groups }

func groupsOf(part checkpoint.KeyedState) Groups { return Groups{part.First, part.Last} }

func (g Groups) count() int             { return g.Last - g.First + 1 }
func (g Groups) holds(group int) bool   { return g.First <= group && group <= g.Last }
func (g Groups) within(o Groups) Groups { return Groups{max(g.First, o.First), min(g.Last, o.Last)} }

// State implements engine.State for a range of key groups. It is not safe for concurrent use.
type State struct {
	// ctx is the task's. engine.State has no contexts, and any change may cause a write to the store.
	ctx    context.Context
	groups Groups
	space  *Space
	blobs  checkpoint.BlobStore

	// tables lists every table that was met. Shelves refer to them by their place.
	tables  []engine.Table
	numbers map[engine.Table]int
	// The last lookup's table and key, which the next one mostly shares or overwrites.
	lastTable int
	key       []byte

	// rows holds what the log holds.
	rows rowStore
	// cleared and then changed are what the log does not hold yet. A missing value there is a removal.
	cleared []engine.Table
	changed *memoryRows

	chain chain
}

// Open returns the state of a range of key groups, from a checkpoint that may have had other ranges.
func (s *Space) Open(ctx context.Context, groups Groups, blobs checkpoint.BlobStore, stored []checkpoint.KeyedState) (*State, error) {
	state := &State{
		ctx: ctx, groups: groups, space: s, blobs: blobs,
		numbers: map[engine.Table]int{}, rows: newMemoryRows(), changed: newMemoryRows(),
	}
	return state, state.restore(stored)
}

func (s *State) number(table engine.Table) int {
	if len(s.tables) > 0 && s.tables[s.lastTable] == table {
		return s.lastTable
	}
	number, known := s.numbers[table]
	if !known {
		table = table.Clone()
		number = len(s.tables)
		s.tables, s.numbers[table] = append(s.tables, table), number
	}
	s.lastTable = number
	return number
}

// locate leaves the key's canonical form in s.key.
func (s *State) locate(table engine.Table, key value.Value) shelf {
	s.key = keys.Append(s.key[:0], key)
	return shelfOf(keys.StateGroup(s.key), s.number(table))
}

// Get implements engine.State.
func (s *State) Get(table engine.Table, key value.Value) (value.Value, error) {
	at := s.locate(table, key)
	if v, changed := s.changed.shelves[at][string(s.key)]; changed {
		return v, nil
	}
	return s.rows.get(at, s.key)
}

// Put implements engine.State.
func (s *State) Put(table engine.Table, key, v value.Value) error {
	at := s.locate(table, key)
	if !s.groups.holds(at.group()) {
		return errors.New("an operator may keep state only under the keys of the records that it is given")
	}
	if s.changed.set(at, string(s.key), v.Clone()); s.changed.bytes < s.space.changeBytes {
		return nil
	}
	return s.logChanges()
}

// Clear implements engine.State.
func (s *State) Clear(table engine.Table) error {
	number := s.number(table)
	s.cleared = append(s.cleared, s.tables[number])
	return s.remove(table, s.groups)
}

func (s *State) remove(table engine.Table, groups Groups) error {
	shelves := make([]shelf, groups.count())
	for i := range shelves {
		shelves[i] = shelfOf(groups.First+i, s.number(table))
	}
	return errors.Join(s.changed.remove(shelves), s.rows.remove(shelves))
}

// settle moves the changes into s.rows, and those to disk once they outgrow their memory.
func (s *State) settle() error {
	if err := s.rows.apply(s.changed); err != nil {
		return err
	}
	s.changed = newMemoryRows()
	small, inMemory := s.rows.(*memoryRows)
	if !inMemory || small.bytes <= s.space.memoryBytes {
		return nil
	}
	disk, err := s.space.openDisk()
	if err != nil {
		return err
	}
	s.rows = disk
	return disk.apply(small)
}
