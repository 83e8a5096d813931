package verify

import (
	"errors"

	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/kit/scratch"
	"streamctl/engine/value"
)

// diskState is an engine.State that lasts for one run.
type diskState struct {
	folder *scratch.Folder
	tables map[engine.Table]*scratch.Shelf
	buffer []byte
}

func newDiskState(folder *scratch.Folder) *diskState {
	return &diskState{folder: folder, tables: map[engine.Table]*scratch.Shelf{}}
}

func (s *diskState) Get(table engine.Table, key value.Value) (value.Value, error) {
	shelf := s.tables[table]
	if shelf == nil {
		return value.Value{}, nil
	}
	s.buffer = keys.Append(s.buffer[:0], key)
	stored, err := shelf.Get(string(s.buffer))
	if stored == "" {
		return value.Value{}, err
	}
	return value.FromPayload(value.Kind(stored[0]), stored[1:]), err
}

func (s *diskState) Put(table engine.Table, key, v value.Value) error {
	if s.tables[table] == nil {
		s.tables[table.Clone()] = s.folder.NewShelf()
	}
	s.buffer = keys.Append(s.buffer[:0], key)
	end := len(s.buffer)
	if !v.Missing() {
		s.buffer = append(append(s.buffer, byte(v.Kind())), v.Payload()...)
	}
	return s.tables[table].Put(string(s.buffer[:end]), s.buffer[end:])
}

// Clear only forgets the shelf: some operators clear a table after each record, and removing ranges that often is slow.
func (s *diskState) Clear(table engine.Table) error {
	delete(s.tables, table)
	return nil
}

// Only operators that are pointwise are verified, and those keep tables alone.
var errTimers = errors.New("an operator that sets timers cannot be verified")

func (*diskState) Named(string) engine.Entries        { return nil }
func (*diskState) SetTimer(engine.Timer) error        { return errTimers }
func (*diskState) DeleteTimer(engine.Timer) error     { return errTimers }
func (*diskState) Attach(func() error) func(int) bool { return nil }

func (noState) Named(string) engine.Entries        { return nil }
func (noState) SetTimer(engine.Timer) error        { return errTimers }
func (noState) DeleteTimer(engine.Timer) error     { return errTimers }
func (noState) Attach(func() error) func(int) bool { return nil }
