package hudi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/internal/retry"
)

// watchPause is the time between looks at all tables, for the sake of those that get no commit.
const watchPause = time.Minute

// ledger remembers the last commit of each table, and notices when a table loses it.
// The sources have moved past that commit's rows, so nothing would write them again.
type ledger struct {
	task   engine.Task
	tables *catalog

	mu       sync.Mutex
	byFolder map[string]table.Mark
	// fault is what ended watch.
	fault error
}

func newLedger(task engine.Task, tables *catalog, stored map[string]table.Mark) *ledger {
	l := &ledger{task: task, tables: tables, byFolder: map[string]table.Mark{}}
	maps.Copy(l.byFolder, stored)
	return l
}

func (l *ledger) markOf(folder string) table.Mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byFolder[folder]
}

func (l *ledger) set(folder string, m table.Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byFolder[folder] = m; m == (table.Mark{}) {
		delete(l.byFolder, folder)
	}
}

// adopt is set for a table that has no mark yet.
func (l *ledger) adopt(folder string, m table.Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.byFolder[folder]; !known {
		l.byFolder[folder] = m
	}
}

// snapshot returns the marks, and an error once watch has found a fault.
func (l *ledger) snapshot() (map[string]table.Mark, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.byFolder), l.fault
}

// verify looks at every table, and names all that have lost a commit. With acceptGap it takes them as they are.
func (l *ledger) verify(ctx context.Context, acceptGap bool) error {
	const atOnce = 8
	marks, err := l.snapshot()
	if err != nil {
		return err
	}
	folders := slices.Sorted(maps.Keys(marks))
	losses := make([]error, len(folders))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, folder := range folders {
		group.Go(func() error {
			err := l.tables.verify(ctx, folder, marks[folder])
			switch lost, isLost := errors.AsType[*table.LostError](err); {
			case !isLost:
				return err
			case acceptGap:
				l.task.Log.Warn("going on without the rows that a table has lost, as asked", "loss", err)
				l.set(folder, lost.Found)
			default:
				losses[i] = err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return errors.Join(losses...)
}

// watch verifies the tables until ctx ends or it finds a fault, which the next checkpoint reports.
func (l *ledger) watch(ctx context.Context) {
	var err error
	for err == nil {
		if err = retry.Sleep(ctx, watchPause); err == nil {
			err = retry.New(l.task.Log, "checking the tables").Persist(ctx, func() error { return l.verify(ctx, false) })
		}
	}
	if ctx.Err() != nil {
		return
	}
	l.mu.Lock()
	l.fault = err
	l.mu.Unlock()
	l.task.RequestCheckpoint()
}

// advise adds the ways out to an error that reports a loss.
func (l *ledger) advise(err error) error {
	if _, isLost := errors.AsType[*table.LostError](err); !isLost {
		return err
	}
	return fmt.Errorf("%w; this job has read past the rows that are missing, so put back what was there, "+
		`or delete the sink's tables and start over with "streamctl checkpoint reset", or run once with --accept-gap %s to go on without them`, err, l.task.Node)
}
