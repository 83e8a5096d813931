// Package rebuild copies a pipeline's sources afresh into new targets, and puts those in the place of the old ones.
//
// The copy is a job of its own, with only the nodes that lead to the rebuilt sinks, and with its checkpoints
// in a task of its own. It runs in passes, each up to the changes that exist when it begins. The last pass is made
// while the ordinary job is shut out. Then come the switch, the handover and the end mark, each of which may be repeated.
package rebuild

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"streamctl/internal/dataflow"
	"streamctl/internal/durable"
	"streamctl/internal/retry"
	"streamctl/internal/stores"
)

// Task holds a rebuild's checkpoints. Their lineage names the new targets, and is empty once the rebuild has ended.
const Task = "rebuild"

// Rebuild is a pipeline, and the means to run it.
type Rebuild struct {
	Nodes       []dataflow.Node
	Parallelism int
	// Options are those of the ordinary job.
	Options dataflow.Options
	// Store is the ordinary job's. OwnStore is the same place, retaining one checkpoint.
	Store, OwnStore *stores.Store
	// Printer is a sink that prints. It stands in for those that read rejected records, whose targets belong to the ordinary job.
	Printer dataflow.Node
	// RunJob returns nil only if the job has run to its end, and context.Canceled if the user has stopped it.
	RunJob func(*dataflow.Job) error

	generation string
	*scope
	rejected int64
}

// Run returns once the new targets are in place, and the ordinary job can go on from its own checkpoint.
func (r *Rebuild) Run(ctx context.Context) (err error) {
	if _, err := r.newScope("check"); err != nil {
		return err
	}
	if err := r.checkUnspread(ctx); err != nil {
		return err
	}
	if err := r.begin(ctx); err != nil {
		return err
	}
	if r.scope, err = r.newScope(r.generation); err != nil {
		return err
	}
	r.announce(r.Options.Log)
	if err := r.pass(r.Options.Log); err != nil {
		return err
	}
	r.Options.Log.Info("the copy is complete; catching up")
	home, err := r.shutOutJob(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, home.Close()) }()
	if err := r.pass(r.quietLog()); err != nil {
		return err
	}
	if r.rejected > 0 {
		r.Options.Log.Warn("the new indices lack the records that were rejected and printed; verify names them", "rejected", r.rejected)
	}
	return r.finish(ctx, home)
}

var errSpread = errors.New(`the job is spread over a cluster; stop its workers and run "streamctl drain" first`)

func (r *Rebuild) checkUnspread(ctx context.Context) error {
	stored, err := r.Store.Retained(ctx, dataflow.WholeTask)
	if n := len(stored); n > 0 && stored[n-1].Manifest != nil && stored[n-1].Manifest.Cluster != nil {
		return errSpread
	}
	return err
}

// begin finds the rebuild that is under way, or makes the name of a new one durable.
func (r *Rebuild) begin(ctx context.Context) (err error) {
	lease, err := r.OwnStore.Acquire(ctx, Task)
	if errors.Is(err, durable.ErrLocked) {
		return fmt.Errorf("another process is rebuilding from checkpoint store %s; wait for it, or stop it", r.Store)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lease.Close()) }()
	found := lease.Latest()
	if found.Manifest != nil && found.Manifest.Lineage != "" {
		r.generation = found.Manifest.Lineage
		r.Options.Log.Info("resuming the rebuild", "suffix", r.generation)
		return nil
	}
	r.generation = time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:4])
	r.Options.Log.Info("beginning a rebuild", "suffix", r.generation)
	return r.mark(ctx, lease, r.generation)
}

func (r *Rebuild) mark(ctx context.Context, own durable.Lease, generation string) error {
	return own.Commit(ctx, &durable.Manifest{ID: own.Latest().LastID + 1, Pipeline: r.Options.Pipeline, Lineage: generation, Time: time.Now().UTC()})
}

// ownTask is the store as the rebuild's job sees it.
type ownTask struct{ *Rebuild }

func (o ownTask) String() string { return fmt.Sprintf("%s (its folder %s)", o.OwnStore, Task) }

func (o ownTask) Acquire(ctx context.Context, _ string) (durable.Lease, error) {
	lease, err := o.OwnStore.Acquire(ctx, Task)
	if err != nil {
		return nil, err
	}
	if latest := lease.Latest().Manifest; latest == nil || latest.Lineage != o.generation {
		return nil, errors.Join(errors.New("another process has finished this rebuild, or its checkpoints were deleted"), lease.Close())
	}
	return lease, nil
}

// pass brings the new targets up to now.
func (r *Rebuild) pass(log *slog.Logger) error {
	options := r.Options
	options.Store, options.Once, options.Log, options.AcceptGap = ownTask{r}, true, log, nil
	job := dataflow.NewJob(dataflow.NewPlan(r.copying, r.Parallelism), options)
	err := r.RunJob(job)
	if r.rejected += job.Status().Rejected; err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%w. The next run --rebuild resumes this rebuild; to give it up, delete the folder %s in %s, and the indices without an alias that end in %s", err, Task, r.Store, r.generation)
}

// shutOutJob takes the ordinary job's checkpoints. Until that job is stopped, it keeps the new targets close behind.
func (r *Rebuild) shutOutJob(ctx context.Context) (durable.Lease, error) {
	const lockPause, passPause = 500 * time.Millisecond, 15 * time.Second
	var passedAt time.Time
	for told := false; ; told = true {
		if time.Since(passedAt) > passPause {
			if err := r.pass(r.quietLog()); err != nil {
				return nil, err
			}
			passedAt = time.Now()
		}
		err := r.catchUpOthers()
		if err == nil {
			var home durable.Lease
			if home, err = r.Store.Acquire(ctx, dataflow.WholeTask); err == nil {
				return home, nil
			}
		}
		if !errors.Is(err, durable.ErrLocked) {
			return nil, err
		}
		if !told {
			r.Options.Log.Warn("the rebuild has caught up, but the job is running in another process; stop that, and this one will switch and take over")
		}
		if err := retry.Sleep(ctx, lockPause); err != nil {
			return nil, err
		}
	}
}

// catchUpOthers runs the ordinary job up to now if it is to keep its positions. That proves them usable,
// and leaves the new targets only a moment's changes to get a second time.
func (r *Rebuild) catchUpOthers() error {
	if len(r.keeping) == 0 {
		return nil
	}
	options := r.Options
	options.Once, options.Log, options.AcceptGap = true, r.quietLog(), append(r.sinkIDs(), options.AcceptGap...)
	err := r.RunJob(dataflow.NewJob(dataflow.NewPlan(r.Nodes, r.Parallelism), options))
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("the copy is ready, but the job must first catch up for the sake of %s, and cannot: %w. To switch anyway, and let that miss the changes in between, run --rebuild again with --accept-gap %s",
		strings.Join(r.keeping, ", "), err, strings.Join(r.keeping, ","))
}

// quietLog leaves out the starts and stops of short passes.
func (r *Rebuild) quietLog() *slog.Logger { return slog.New(warningsOnly{r.Options.Log.Handler()}) }

type warningsOnly struct{ slog.Handler }

func (w warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

func (w warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{w.Handler.WithAttrs(attrs)}
}
