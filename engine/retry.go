package engine

import "streamctl/internal/retry"

// Passing marks err as a transient error, such as a lost connection. A job
// that has been running then restarts from its last checkpoint instead of stopping.
func Passing(err error) error { return retry.Transient(err) }

// IsPassing reports whether err or an error that it wraps was marked by Passing.
func IsPassing(err error) bool { return retry.IsTransient(err) }
