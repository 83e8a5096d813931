// Package verify compares the targets of sinks with their sources, while a job may be at work.
//
// It first notes a stamp for each row of the target, then passes the source through the operators
// and compares. What differs is only a suspect. Once the job has delivered all that the scan has seen,
// a suspect whose source row and stamp are both still the same is wrong: no write to it is under way.
package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"streamctl/internal/dataflow"
	"streamctl/internal/durable"
	"streamctl/internal/mirror"
)

// The most that one request to a server stands for.
const (
	batchRows  = 1000
	batchBytes = 4 << 20
)

// Options says how to verify.
type Options struct {
	Repair bool
	// Latest returns the job's newest checkpoint, or nil. It takes no lock.
	Latest func(context.Context) (*durable.Manifest, error)
	// Interval is that of the job's checkpoints. Settle is how long the job is given when they do not tell how far it has come.
	Interval, Settle time.Duration
	// WorkingDir takes a temporary folder. Empty means the system's.
	WorkingDir string
	// Report gets a line per row that differs, and one per sink.
	Report io.Writer
	// Progress is told often what is going on.
	Progress func(string)
	Log      *slog.Logger
}

// Run verifies every sink that can be. It fails if a row still differs, or if there is no such sink.
func Run(ctx context.Context, plan *dataflow.Plan, options Options) (err error) {
	var checks []*check
	defer func() {
		for _, c := range checks {
			c.target.Close()
			err = errors.Join(err, c.flow.close())
		}
	}()
	for _, step := range plan.Steps {
		if step.Sink == nil {
			continue
		}
		c, err := openCheck(ctx, plan, step, &options)
		if err == nil {
			checks = append(checks, c)
		} else if err := options.excuse(step, err); err != nil {
			return err
		}
	}
	verified, differing := 0, int64(0)
	for _, c := range checks {
		c.findShared(checks)
		if err := c.run(ctx); err == nil {
			verified, differing = verified+1, differing+c.tally.differing()
		} else if err := options.excuse(c.flow.Sink, err); err != nil {
			return err
		}
	}
	switch {
	case verified == 0:
		return errors.New("no sink of this pipeline can be verified")
	case differing > 0 && options.Repair:
		return fmt.Errorf("keys that still differ: %d", differing)
	case differing > 0:
		return fmt.Errorf("keys that differ: %d; --repair mends them", differing)
	default:
		return nil
	}
}

// excuse reports a sink as one that cannot be verified if err says so, and else returns err.
func (o *Options) excuse(sink *dataflow.Step, err error) error {
	if !errors.As(err, new(mirror.Unfit)) {
		return fmt.Errorf("verifying sink %s: %w", sink.ID, err)
	}
	_, err = fmt.Fprintf(o.Report, "%s cannot be verified: %v\n", sink.ID, err)
	return err
}

// check is the verification of one sink.
type check struct {
	*Options
	flow   *flow
	target mirror.Target
	// places exist in the target. Another sink writes to those in shared too.
	places, shared []string
	ledger         *ledger
	tally          tally
	loggedAt       time.Time
}

func openCheck(ctx context.Context, plan *dataflow.Plan, step *dataflow.Step, options *Options) (*check, error) {
	sink, ok := step.Sink.(mirror.Sink)
	if !ok {
		return nil, mirror.Unfit(fmt.Sprintf("a %s sink cannot be read back by key", step.Type))
	}
	path, err := PathTo(plan, step)
	if err == nil {
		err = path.checkRepeatable()
	}
	if err != nil {
		return nil, err
	}
	c := &check{Options: options, loggedAt: time.Now()}
	if c.target, err = sink.OpenTarget(ctx, Task(step.ID, options.Log)); err != nil {
		return nil, err
	}
	if c.flow, err = path.open(ctx, options.Log); err == nil {
		if c.places, err = c.target.Places(ctx, c.flow.reaching); err == nil {
			return c, nil
		}
		err = errors.Join(err, c.flow.close())
	}
	c.target.Close()
	return nil, err
}

func (c *check) findShared(all []*check) {
	for _, other := range all {
		for _, place := range other.places {
			if other != c && other.target.Server() == c.target.Server() && slices.Contains(c.places, place) {
				c.shared = append(c.shared, place)
				c.Log.Warn("two sinks write to one place, so nothing there is taken for left over", "node", c.flow.Sink.ID, "other", other.flow.Sink.ID, "place", place)
			}
		}
	}
}

func (c *check) run(ctx context.Context) (err error) {
	if c.ledger, err = openLedger(c.WorkingDir, c.Log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.ledger.close()) }()
	if err := c.scanTarget(ctx); err != nil {
		return err
	}
	if err := c.scanSources(ctx); err != nil {
		return err
	}
	looked := 0
	err = c.ledger.suspects(func(batch []suspect) error {
		if looked == 0 {
			if err := c.awaitJob(ctx); err != nil {
				return err
			}
		}
		looked += len(batch)
		c.progress("looking again at %d keys", looked)
		return c.settle(ctx, batch)
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.Report, "%s: %s\n", c.flow.Sink.ID, &c.tally)
	return err
}

// progress also logs now and then, for those who see no status line.
func (c *check) progress(format string, args ...any) {
	const logInterval = 10 * time.Second
	text := fmt.Sprintf(format, args...)
	if c.Progress(text); time.Since(c.loggedAt) > logInterval {
		c.loggedAt = time.Now()
		c.Log.Info(text, "node", c.flow.Sink.ID)
	}
}
