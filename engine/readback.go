package engine

import "context"

// ReadBack is the ability of a sink to read its target, so that verify can compare that with the sources.
type ReadBack struct {
	// Open does not disturb a writer that is at work. It fails with an Unfit if the config rules a comparison out.
	Open func(ctx context.Context, task Task) (*Target, error)
	// OnePlace says that all records go to the same place.
	OnePlace bool
	// EventsArePartial says that an event with a key sets only the fields that it names.
	EventsArePartial bool
	// Cure says what to do about rows that differ. It is empty if the Target has a Mender.
	Cure string
}

// Target is a sink's target, opened for reading. All but the TargetReader may be nil.
type Target struct {
	TargetReader
	Mender Mender
	Ranker Ranker
	// Renew is for a target that cannot look a row up, and so answers from a copy, which it may keep in a folder of
	// its own in workingDir. It makes the later answers as of now, or later. It comes before all other calls.
	Renew func(workingDir string)
}

// Mender writes single rows of a target while the job is at work.
type Mender interface {
	// Repair applies the fixes, other than those that would undo a newer write. It calls
	// refresh, which reads the source again and updates the fixes, as late before writing as it can.
	Repair(ctx context.Context, fixes []*Fix, refresh func() error) error
	// HasRows tells cheaply whether a place has any row, even one without a key.
	HasRows(ctx context.Context, place string) (bool, error)
}

// Ranker orders the changes to one row, for a target that skips a change which is older than the row that it holds.
type Ranker interface {
	// Rank says how new a change is. The empty rank is older than any other.
	Rank(ctx context.Context, r *Record) (string, error)
	Older(a, b string) (bool, error)
}

// Unfit is the reason why a path cannot be verified or rebuilt, whatever its servers do.
type Unfit string

func (u Unfit) Error() string { return string(u) }

// StoredPlace is a name under which a sink writes rows.
type StoredPlace struct {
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

// RowStamp changes whenever a row of a target is written. It is empty if there is no row.
type RowStamp string

// Held is a row that a target has.
type Held struct {
	Address
	Stamp RowStamp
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
	Record *Record
	// Ceiling is the highest version that the row may be left with.
	Ceiling uint64
	// Obsolete says that the source has moved on, so the row is left to the job.
	Obsolete bool
	// Failure is set by the target if the row cannot be mended.
	Failure error
}

// TargetReader reads what a sink has written. Each call but Scan retries transient errors.
type TargetReader interface {
	// Server tells apart targets whose places have equal names. It holds no secret.
	// It may differ between two addresses of one server only if the places have IDs.
	Server() string
	// Place is that of Placer.
	Place(ctx context.Context, r *Record) (Place, error)
	// Written returns the places that exist and that the sink has written to, as far as the target or the sink's state tells. state may be nil.
	Written(ctx context.Context, state []byte) ([]StoredPlace, error)
	// Places returns the places that exist and that records with these parts go to. It comes before
	// the calls below, in which a row has one address, however many of the places show it.
	Places(ctx context.Context, reaching []NameParts) ([]StoredPlace, error)
	// Scan passes on every row of a place, in batches.
	Scan(ctx context.Context, place string, visit func([]Held) error) error
	// Compare returns a comparison per record.
	Compare(ctx context.Context, records []Record) ([]Comparison, error)
	// Stamps returns a stamp per address.
	Stamps(ctx context.Context, addresses []Address) ([]RowStamp, error)
	Close()
}
