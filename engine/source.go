package engine

import (
	"context"
	"time"
)

// Source is a configured source.
type Source interface {
	// Traits does no I/O. It is called on invalid configs too.
	Traits() SourceTraits
	// Discover lists the ids of the splits that exist now. Ids are stable across runs.
	Discover(ctx context.Context, task Task) ([]string, error)
	// Open returns the reader of one subtask. ctx lasts until the task stops.
	Open(ctx context.Context, task Task) (Reader, error)
}

// LogSource is a Source whose splits are logs: within one, Origin.Position
// rises from each record to the next, and is all that it takes to read on.
type LogSource interface {
	Source
	// Generation tells a split from an earlier one with the same id, whose
	// positions mean nothing for it. It is empty if that cannot be known.
	Generation(ctx context.Context, task Task, split string) (string, error)
	// PositionAt returns the Split.Position from which the first record read has an Origin.Position of at least next.
	PositionAt(next uint64) ([]byte, error)
}

// EntangledSource is a Parallel Source in which the changes to one key can lie in
// several splits for a while, so that only a reader of them all can keep their order.
type EntangledSource interface {
	Source
	// Entangled returns the sets of those splits that one reader must get, to read on from their positions.
	// It is called before the splits are dealt, when new ones are found, and at each Rediscover while there
	// is a set. If the answer changes, the job drains and starts again, so that all readers are new.
	Entangled(ctx context.Context, task Task, splits []Split) ([][]string, error)
}

// SourceTraits is what the engine must know of a source to plan a job.
type SourceTraits struct {
	Emits Shape
	// Gives is the kind of stream that the source emits. Left out, it is Events.
	Gives Stream
	// Key, if known, lists the fields of which the key of every change is made.
	Key []string
	// TopicsApart says that each Origin.Topic has rows of its own, as Kafka's topics do, and files read as one stream do not.
	TopicsApart bool
	// Parallel spreads the splits over several readers. Otherwise one reader gets them all.
	Parallel bool
	// Rediscover, if set, is how often Discover is called while the job runs.
	Rediscover time.Duration
	// Ephemeral says that what was read cannot be read again after a crash.
	Ephemeral bool
	// Repeats says that the source has no position, so it emits records again after a crash.
	Repeats bool
}

// Split is an independently ordered part of a source, with the place to read on from.
type Split struct {
	ID string
	// Position is in a versioned format of the source's own. It is nil for a split never read.
	Position []byte
}

// Reader reads splits. The engine calls it from one goroutine.
type Reader interface {
	// Add hands over splits: once before the first Poll, perhaps with none, and
	// again as new ones are found. Restored splits that Discover no longer lists
	// come last. When Add returns, Snapshot must give a definite start for each
	// split; the engine stores that before it first calls Poll.
	Add(ctx context.Context, splits []Split) error
	// Poll waits until records are at hand and emits a batch of modest size. It
	// may emit nothing. It returns io.EOF itself, with or after the last records,
	// once every split has ended. ctx ends whenever the engine needs the goroutine,
	// such as for a barrier: then return promptly, with nil or ctx's error, and lose nothing.
	Poll(ctx context.Context, out *Output) error
	// Snapshot returns every split that was added, each positioned just after what Poll has emitted.
	Snapshot() ([]Split, error)
	// Close releases everything, and waits for the reader's goroutines.
	Close() error
}

// DurableReader is a Reader that tells the outside how far it has come.
type DurableReader interface {
	Reader
	// Durable passes a snapshot that is now stored. A call can be lost; a later one covers it.
	Durable(ctx context.Context, splits []Split)
}
