package engine

import "streamctl/engine/value"

// State holds one value per table and key, and is part of every checkpoint.
// Keys are compared as they are hashed: numbers by value, top-level field names left out.
// Only the engine implements it, and may add methods.
type State interface {
	// Get returns the zero Value if there is none.
	Get(table Table, key value.Value) (value.Value, error)
	// Put stores v. A missing v removes the key.
	Put(table Table, key, v value.Value) error
	// Clear removes all keys of a table.
	Clear(table Table) error
}
