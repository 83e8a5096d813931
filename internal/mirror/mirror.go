// Package mirror holds what a connector implements so that a target can be
// compared with its source, repaired, or built afresh.
package mirror

import (
	"context"

	"streamctl/engine"
	"streamctl/engine/value"
)

// Source is a source whose rows can be read as they are now, apart from its changes.
type Source interface {
	// Afresh returns the source as one that begins with a copy of everything, or says why its records are no rows.
	Afresh() (engine.Source, error)
	OpenContents(ctx context.Context, task engine.Task) (Contents, error)
}

// Contents reads a source's rows, as the records of a first copy. It sits out passing faults.
type Contents interface {
	Tables(ctx context.Context) ([]engine.Table, error)
	// Estimate returns roughly how many rows a table has.
	Estimate(ctx context.Context, table engine.Table) (int64, error)
	// Scan passes on a table in batches of modest size. Each row is as it was at the call, or later.
	Scan(ctx context.Context, table engine.Table, visit func([]engine.Record) error) error
	// Fetch returns a record per key, as of now. Its Value is missing if there is no such row.
	Fetch(ctx context.Context, table engine.Table, keys []value.Value) ([]engine.Record, error)
	// Ceiling returns the highest version that changes still to come may be expected to beat, given that of a fetched record.
	Ceiling(version uint64) uint64
	// Emitted reports whether a job at these positions has emitted every change that Scan has seen the effect of.
	Emitted(positions map[string][]byte) (bool, error)
	Close()
}

// Sink is a sink whose target can be read back.
type Sink interface {
	// OpenTarget does not disturb a writer that is at work. It fails with an Unfit if the config rules a comparison out.
	OpenTarget(ctx context.Context, task engine.Task) (Target, error)
}

// Unfit is the reason why a path cannot be verified or rebuilt, whatever its servers do.
type Unfit string

func (u Unfit) Error() string { return string(u) }

// Address identifies a row of a target. Key is in a form of the target's own, and mostly readable.
type Address struct {
	// Place is an index or a table.
	Place, Key string
}

// Stamp changes whenever a row of a target is written. It is empty if there is no row.
type Stamp string

// Held is a row that a target has.
type Held struct {
	Address
	Stamp Stamp
}

// Comparison is how a target's row relates to the record that it should hold.
type Comparison struct {
	// Held has no address if the record is refused for its name or key.
	Held
	Same bool
	// Refusal, if set, is why the sink would reject the record.
	Refusal error
}

// Fix makes one row of a target agree with its source.
type Fix struct {
	// Held is the row as it was found to be wrong.
	Held
	// Record is what the row should hold, or nil if it should not exist.
	Record *engine.Record
	// Ceiling is the highest version that the row may be left with.
	Ceiling uint64
	// Obsolete says that the source has moved on, so the row is left to the job.
	Obsolete bool
	// Failure is set by the target if the row cannot be mended.
	Failure error
}

// Target reads and mends what a sink has written. Each call but Scan sits out passing faults.
type Target interface {
	// Server tells apart targets whose places have equal names. It holds no secret.
	Server() string
	// Places returns the places that exist and that these tables' rows go to.
	Places(ctx context.Context, tables []engine.Table) ([]string, error)
	// Scan passes on every row of a place, in batches.
	Scan(ctx context.Context, place string, visit func([]Held) error) error
	// Compare returns a comparison per record.
	Compare(ctx context.Context, records []engine.Record) ([]Comparison, error)
	// Stamps returns a stamp per address.
	Stamps(ctx context.Context, addresses []Address) ([]Stamp, error)
	// Repair applies the fixes, other than those that would undo a newer write. It calls
	// refresh, which reads the source again and updates the fixes, as late before writing as it can.
	Repair(ctx context.Context, fixes []*Fix, refresh func() error) error
	Close()
}

// Rebuilder is a sink that can fill a second target, and then put it in the place of the first.
type Rebuilder interface {
	// Shadow returns the sink that fills the second target, or an Unfit. generation is a lower-case name for that target.
	Shadow(generation string) (Shadow, error)
}

// Shadow is a sink whose target nobody reads yet.
type Shadow interface {
	engine.Sink
	// Switch makes readers see the new target, in one step. state is the shadow's last, and tables are all that
	// it stands for, with or without rows. It returns the state for the ordinary sink, and may be repeated.
	Switch(ctx context.Context, task engine.Task, state []byte, tables []engine.Table) ([]byte, error)
}
