package engine

import (
	"context"
	"log/slog"
	"time"

	"streamctl/internal/retry"
)

// Passing marks err as a transient error, such as a lost connection. A job
// that has been running then restarts from its last checkpoint instead of stopping.
func Passing(err error) error { return retry.Transient(err) }

// IsPassing reports whether err or an error that it wraps was marked by Passing.
func IsPassing(err error) bool { return retry.IsTransient(err) }

// Backoff paces the attempts of one loop to get past a transient error, and logs the failures without flooding.
// Under a context that the engine gave the node, they also show in the job's health checks and status, so the
// node need not call Monitor.SetFault. A Backoff is not safe for concurrent use. Its methods are:
//
//	// Persist calls try until it succeeds, fails with an error that Passing has not marked, or ctx ends.
//	Persist(ctx context.Context, try func() error) error
//	// Wait notes a failure and pauses, each time about twice as long, up to five seconds.
//	Wait(ctx context.Context, cause error) error
//	// Succeeded ends a run of failures.
//	Succeeded()
type Backoff = retry.Backoff

// NewBackoff returns a Backoff whose messages name an activity, such as "reading the oplog".
func NewBackoff(log *slog.Logger, activity string) *Backoff { return retry.New(log, activity) }

// RetryBriefly calls try again after transient errors, quietly, for about as long as limit.
// At a start, that outlasts an election but reports an outage.
func RetryBriefly(ctx context.Context, limit time.Duration, try func() error) error {
	return retry.Briefly(ctx, limit, try)
}

// Sleep pauses for d, or returns ctx's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error { return retry.Sleep(ctx, d) }
