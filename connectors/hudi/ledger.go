package hudi

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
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
	l.byFolder[folder] = m
	if m == (table.Mark{}) {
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

func (l *ledger) folders() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.byFolder))
}

func (l *ledger) mayGo(folder string) bool { return l.tables.folder.MayGo(&l.task, folder) }

// verify names all of some tables that have lost a commit. It takes those that may go as they are, and with acceptGap all.
func (l *ledger) verify(ctx context.Context, folders []string, acceptGap bool) error {
	const atOnce = 8
	losses := make([]error, len(folders))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, folder := range folders {
		group.Go(func() error {
			found, err := l.tables.verify(ctx, folder, l.markOf(folder))
			switch _, isLost := errors.AsType[*table.LostError](err); {
			case err != nil && !isLost:
				return err
			case isLost && l.mayGo(folder):
				l.set(folder, found)
			case !acceptGap:
				losses[i] = err
			case isLost:
				l.task.Log.Warn("going on without the rows that a table has lost, as asked", "loss", err)
				fallthrough
			default:
				l.set(folder, found)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return errors.Join(losses...)
}

// watch verifies the tables that must stay until ctx ends or it finds a fault, which the next checkpoint reports.
func (l *ledger) watch(ctx context.Context) {
	var err error
	for err == nil {
		if err = engine.Sleep(ctx, watchPause); err == nil {
			folders := slices.DeleteFunc(l.folders(), l.mayGo)
			err = engine.NewBackoff(l.task.Log, "checking the tables").Persist(ctx, func() error { return l.verify(ctx, folders, false) })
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
