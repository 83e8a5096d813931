package seek

import "streamctl/engine"

// Refiller is a source whose config may have it begin elsewhere than with all that it holds.
type Refiller interface {
	// Again returns the source as one that gives a new sink every row. It does no I/O.
	Again() engine.Source
}

// Bounded is a source whose second reader can stop exactly where the first one stands, though records keep coming.
type Bounded interface {
	// Covers returns a test that is true for the records which the first reader had emitted at to, and which the
	// second reads on its way from from. The Position of from may be nil. The test is nil if it cannot be made.
	// Once it has failed for a record, no later record of the split counts.
	Covers(from, to engine.Split) (func(*engine.Record) bool, error)
}
