package engine

// Feeder is a Sink that can tell whether a source would read what it writes.
// A pipeline in which records would go round that way is refused.
type Feeder interface {
	Sink
	// Feeds reports whether to would read the records that the sink gets from from, which may be the same
	// source. It uses no network. It names the target for a message, as in "the topic orders".
	Feeds(from, to Source) (target string, feeds bool)
}
