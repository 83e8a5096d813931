// Package mirror holds what a connector implements so that a target can be
// compared with its source, repaired, or built afresh.
package mirror

import (
	"context"

	"streamctl/engine"
	"streamctl/engine/kit/nametemplate"
	"streamctl/engine/value"
)

// Source is a source whose rows can be read as they are now, apart from its changes.
type Source interface {
	// Afresh returns the source as one that begins with a copy of everything, or says why its records are no rows.
	Afresh() (engine.Source, error)
	// Includes reports whether the source would read a table, if that exists.
	Includes(table engine.Table) bool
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
	// Emitted reports whether a job at these positions has emitted every change that Scan or Fetch has seen the effect of.
	Emitted(positions map[string][]byte) (bool, error)
	Close()
}

// Sink is a sink whose target can be read back.
type Sink interface {
	// OpenTarget does not disturb a writer that is at work. It fails with an Unfit if the config rules a comparison out.
	OpenTarget(ctx context.Context, task engine.Task) (Target, error)
	// TargetTraits does no I/O.
	TargetTraits() TargetTraits
}

// TargetTraits is what a sink's config says of its target.
type TargetTraits struct {
	// OnePlace says that all records go to the same place.
	OnePlace bool
	// EventsArePartial says that an event with a key sets only the fields that it names.
	EventsArePartial bool
	// Cure says what to do about rows that differ. It is empty if the target is a Mender.
	Cure string
}

// Unfit is the reason why a path cannot be verified or rebuilt, whatever its servers do.
type Unfit string

func (u Unfit) Error() string { return string(u) }

// Place is a name under which a sink writes rows.
type Place struct {
	Name string
	// Stores are the indices or tables that hold those rows. An alias has other names than its own here.
	Stores []string
	// IDs, where the server gives any, are the same for all that reach one of the stores, by whatever address.
	IDs []string
}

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
	// Keyless says that the row's key holds a null, so that its address finds nothing.
	Keyless bool
}

// Comparison is how a target's row relates to the record that it should hold.
type Comparison struct {
	// Held has no address if the record is refused for its name or key.
	Held
	Same bool
	// KeyChosen says that the pipeline names the target's key, so that records with different keys may share the row.
	KeyChosen bool
	// Refusal, if set, is why the sink would reject the record.
	Refusal error
	// Misreading, if set, is why the target's readers do not see a value that it stores rightly. No repair helps with that.
	Misreading error
	// Doubt, if set, is why the target cannot tell whether its only differences are wrong. A repair might destroy data.
	Doubt error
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

// Target reads what a sink has written. Each call but Scan sits out passing faults.
type Target interface {
	// Server tells apart targets whose places have equal names. It holds no secret.
	// It may differ between two addresses of one server only if the places have IDs.
	Server() string
	// Place is that of engine.Placer.
	Place(ctx context.Context, r *engine.Record) (engine.Place, error)
	// Written returns the places that exist and that the sink has written to, as far as the target or the sink's state tells. state may be nil.
	Written(ctx context.Context, state []byte) ([]Place, error)
	// Places returns the places that exist and that records with these parts go to. It comes before
	// the calls below, in which a row has one address, however many of the places show it.
	Places(ctx context.Context, reaching []nametemplate.Parts) ([]Place, error)
	// Scan passes on every row of a place, in batches.
	Scan(ctx context.Context, place string, visit func([]Held) error) error
	// Compare returns a comparison per record.
	Compare(ctx context.Context, records []engine.Record) ([]Comparison, error)
	// Stamps returns a stamp per address.
	Stamps(ctx context.Context, addresses []Address) ([]Stamp, error)
	Close()
}
