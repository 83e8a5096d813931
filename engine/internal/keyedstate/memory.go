package keyedstate

import "streamctl/engine/value"

// shelf is the rows of one table in one key group. Shelves sort by table, then by group.
type shelf uint64

func shelfOf(group, table int) shelf { return shelf(table)<<8 | shelf(group) }

func (s shelf) group() int { return int(s & 0xff) }
func (s shelf) table() int { return int(s >> 8) }

// rowStore holds rows under their canonical keys.
type rowStore interface {
	get(at shelf, key []byte) (value.Value, error)
	// apply takes over the changes, in which a missing value is a removal.
	apply(changes *memoryRows) error
	// remove empties the shelves, which are consecutive.
	remove(shelves []shelf) error
	// each visits a shelf's rows, which are valid only during that call.
	each(at shelf, visit func(key string, v value.Value) error) error
}

type memoryRows struct {
	shelves map[shelf]map[string]value.Value
	// bytes is roughly the memory that the rows take.
	bytes int
}

func newMemoryRows() *memoryRows { return &memoryRows{shelves: map[shelf]map[string]value.Value{}} }

func rowBytes(key string, v value.Value) int {
	const mapEntry = 80
	return mapEntry + len(key) + len(v.Payload())
}

// set keeps a missing value like any other.
func (m *memoryRows) set(at shelf, key string, v value.Value) {
	rows := m.shelves[at]
	if rows == nil {
		rows = map[string]value.Value{}
		m.shelves[at] = rows
	}
	if old, found := rows[key]; found {
		m.bytes -= rowBytes(key, old)
	}
	rows[key] = v
	m.bytes += rowBytes(key, v)
}

func (m *memoryRows) get(at shelf, key []byte) (value.Value, error) {
	return m.shelves[at][string(key)], nil
}

func (m *memoryRows) apply(changes *memoryRows) error {
	for at, rows := range changes.shelves {
		for key, v := range rows {
			if !v.Missing() {
				m.set(at, key, v)
			} else if old, found := m.shelves[at][key]; found {
				m.bytes -= rowBytes(key, old)
				delete(m.shelves[at], key)
			}
		}
	}
	return nil
}

func (m *memoryRows) remove(shelves []shelf) error {
	for _, at := range shelves {
		for key, v := range m.shelves[at] {
			m.bytes -= rowBytes(key, v)
		}
		delete(m.shelves, at)
	}
	return nil
}

func (m *memoryRows) each(at shelf, visit func(key string, v value.Value) error) error {
	for key, v := range m.shelves[at] {
		if err := visit(key, v); err != nil {
			return err
		}
	}
	return nil
}
