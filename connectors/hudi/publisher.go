package hudi

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"streamctl/checkpoint"
	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/shuffle"
	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/internal/retry"
)

// publisher commits batches, and keeps their tables up afterwards. Upkeep has a goroutine
// of its own, which Commit waits for, so only one of them uses the tables at a time.
type publisher struct {
	task   engine.Task
	tables *catalog
	ledger *ledger
	blobs  checkpoint.BlobStore
	open   map[string]*table.Table

	lifetime context.Context
	cancel   context.CancelFunc
	watching sync.WaitGroup
	// upkeep is the last one that was started, or nil.
	upkeep atomic.Pointer[upkeep]
}

type upkeep struct {
	done chan struct{}
	err  error
	// awaited says that a batch is due as soon as it is done.
	awaited atomic.Bool
}

func newPublisher(ctx context.Context, task engine.Task, tables *catalog, ledger *ledger, blobs checkpoint.BlobStore) *publisher {
	p := &publisher{task: task, tables: tables, ledger: ledger, blobs: blobs, open: map[string]*table.Table{}}
	p.lifetime, p.cancel = context.WithCancel(ctx)
	p.watching.Go(func() { ledger.watch(p.lifetime) })
	return p
}

// pollUpkeep reports whether no upkeep is running. If one is, and a batch is due, its end asks for a checkpoint.
func (p *publisher) pollUpkeep(ctx context.Context, wait, due bool) (idle bool, _ error) {
	u := p.upkeep.Load()
	if u == nil {
		return true, nil
	}
	u.awaited.Store(due && !wait)
	if wait {
		select {
		case <-u.done:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	select {
	case <-u.done:
		return true, p.ledger.advise(u.err)
	default:
		return false, nil
	}
}

func (p *publisher) startUpkeep(tables []*table.Table) {
	u := &upkeep{done: make(chan struct{})}
	p.upkeep.Store(u)
	go func() {
		for _, t := range tables {
			if u.err = retry.New(p.task.Log, "upkeep").Persist(p.lifetime, func() error { return t.Upkeep(p.lifetime) }); u.err != nil {
				break
			}
		}
		if close(u.done); p.lifetime.Err() == nil && (u.err != nil || u.awaited.Load()) {
			p.task.RequestCheckpoint()
		}
	}()
}

func (p *publisher) stop() {
	p.cancel()
	p.watching.Wait()
	if u := p.upkeep.Load(); u != nil {
		<-u.done
	}
}

// Commit implements engine.Committer.
func (p *publisher) Commit(ctx context.Context, staged checkpoint.Committable, _ *engine.Rejects) (err error) {
	b, err := decodeBatch(staged.Data)
	if err != nil {
		return err
	}
	if _, err := p.pollUpkeep(ctx, true, false); err != nil {
		return err
	}
	sorter := shuffle.New(p.tables.options.SortMemory)
	defer func() { err = errors.Join(err, sorter.Close()) }()
	sorted, err := p.sort(ctx, &b, staged.Blobs, sorter)
	if err != nil {
		return err
	}
	var published []*table.Table
	for i, stored := range b.Tables {
		t := p.open[stored.Folder]
		if t == nil {
			if t, err = p.tables.table(stored.Folder); err != nil {
				return err
			}
			p.open[stored.Folder] = t
		}
		if err := p.publish(ctx, t, stored.Folder, sorted[i].Batch); err != nil {
			return p.ledger.advise(err)
		}
		published = append(published, t)
	}
	p.startUpkeep(published)
	return nil
}

func (p *publisher) publish(ctx context.Context, t *table.Table, folder string, b table.Batch) error {
	b.Follows = p.ledger.markOf(folder)
	return retry.New(p.task.Log, "committing").Persist(ctx, func() error {
		mark, err := t.Publish(ctx, b)
		if err == nil {
			p.ledger.set(folder, mark)
		}
		return err
	})
}

// sortedTable takes a table's entries.
type sortedTable struct {
	table.Batch
	// older is the schema of the rows that come next, or nil if it is the batch's.
	older    *rows.Type
	upgraded []byte
}

// sort reads the blobs to their ends, and so past their checksums, before anything is published.
func (p *publisher) sort(ctx context.Context, b *batch, blobs []checkpoint.Blob, sorter *shuffle.Shuffle) ([]sortedTable, error) {
	tables := make([]sortedTable, len(b.Tables))
	for i := range b.Tables {
		stored := &b.Tables[i]
		schema, err := rows.Parse(string(stored.Schema))
		if err != nil {
			return nil, fmt.Errorf("the stored batch is unreadable: %w", err)
		}
		tables[i].Batch = table.Batch{Number: b.Number, Schema: schema, Changes: table.NewChanges(&stored.Definition, sorter), Offsets: stored.Offsets}
	}
	for _, blob := range blobs {
		r, err := p.blobs.Open(ctx, blob)
		if err == nil {
			err = errors.Join(readSpool(r, blob.Size, func(e *entry) error {
				if e.table < 0 || e.table >= len(tables) {
					return checkpoint.ErrDamaged
				}
				return tables[e.table].take(e)
			}), r.Close(), ctx.Err())
		}
		if err != nil {
			return nil, fmt.Errorf("reading the rows in %s of the checkpoint store: %w", blob.Name, err)
		}
	}
	return tables, nil
}

func (t *sortedTable) take(e *entry) (err error) {
	switch e.kind {
	case entrySchema:
		if t.older, err = rows.Parse(string(e.data)); err != nil {
			return err
		}
		if err = t.Schema.Extends(t.older); t.older.Extends(t.Schema) == nil {
			t.older = nil
		}
		return err
	case entryTruncate:
		t.Changes.Truncate()
		return nil
	case entryChange:
		if t.older != nil && len(e.data) > 0 {
			if t.upgraded, err = t.Schema.Upgrade(t.upgraded[:0], t.older, e.data); err != nil {
				return err
			}
			e.data = t.upgraded
		}
		return t.Changes.Add(e.partition, e.bucket, e.key, e.data)
	default:
		return checkpoint.ErrDamaged
	}
}
