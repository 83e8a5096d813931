package engine

// Stream says what the records on an edge tell of their rows. From Changes on, each kind
// tells less than the one before it. Where a node gets a weaker kind than it takes, the
// compiler puts an operator in front that keeps what is missing.
type Stream uint8

// The kinds of stream.
const (
	// AnyStream, for an input, accepts all kinds. For an operator's output it means the kind of the input.
	AnyStream Stream = iota
	// Events only append. One with a key replaces a row only in a target that replaces rows by key.
	Events
	// Changes replace or delete rows by key, and carry the true row before.
	Changes
	// Upserts replace or delete rows by key. The row before may be incomplete, or missing.
	Upserts
	// PartialRows are Upserts of which some are marked Partial.
	PartialRows
	// Patches are Upserts of which some are an OpPatch.
	Patches
	// UnkeyedRows are PartialRows that are marked LooseKey, so that no row can be kept until an operator Rekeys them.
	UnkeyedRows
)

var streamNames = [...]string{"any", "events", "changes", "upserts", "partial rows", "patches", "partial rows without keys"}

func (s Stream) String() string { return streamNames[s] }
