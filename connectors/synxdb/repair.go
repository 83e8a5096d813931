package synxdb

import (
	"context"
	"fmt"

	"streamctl/engine"
)

// Repair keeps other writers out of one table for a moment, and only then asks whether the source
// and the rows are still as they were. Any change that the job has yet to load is thus applied after it.
func (b *readBack) Repair(ctx context.Context, fixes []*engine.Fix, refresh func() error) error {
	byPlace := map[string][]*engine.Fix{}
	for _, fix := range fixes {
		byPlace[fix.Place] = append(byPlace[fix.Place], fix)
	}
	for place, own := range byPlace {
		if err := b.repair(ctx, b.tables[place], own, refresh); err != nil {
			return b.tables[place].blame(err)
		}
	}
	return nil
}

// repair halves the fixes until it has found those that the database refuses.
func (b *readBack) repair(ctx context.Context, t *table, fixes []*engine.Fix, refresh func() error) error {
	err := b.persist(ctx, func() error { return b.mend(ctx, t, fixes, refresh) })
	switch {
	case !isRefusal(err):
		return err
	case len(fixes) == 1:
		fixes[0].Failure = fmt.Errorf("the database refuses it: %w", err)
		return nil
	}
	if err := b.repair(ctx, t, fixes[:len(fixes)/2], refresh); err != nil {
		return err
	}
	return b.repair(ctx, t, fixes[len(fixes)/2:], refresh)
}

// mend is one transaction.
func (b *readBack) mend(ctx context.Context, t *table, fixes []*engine.Fix, refresh func() error) error {
	probe, keys := newProbe(t), make([]string, len(fixes))
	for i, fix := range fixes {
		keys[i] = fix.Key
	}
	probe.stageKeys(keys, numbered)
	if err := b.link.prepare(ctx, []*step{probe}); err != nil {
		return err
	}
	// The job queues behind a request for this lock, so that must not wait for long.
	results, err := b.link.run(ctx, sql("BEGIN"), sql("SET LOCAL lock_timeout = '5s'"),
		sql("LOCK TABLE "+t.name.quoted()+" IN SHARE ROW EXCLUSIVE MODE"), b.link.fingerprintOf(t.name))
	if err != nil {
		return err
	}
	if err := t.verify(results[3]); err != nil {
		return fmt.Errorf("%w; run verify again", err)
	}
	if err := refresh(); err != nil {
		return err
	}
	matches, err := b.matchWithin(ctx, probe)
	if err != nil {
		return err
	}
	if _, err := b.link.load(ctx, b.stepsFor(t, fixes, matches), len(fixes) == 1); err != nil {
		return err
	}
	_, err = b.link.run(ctx, sql("COMMIT"))
	return err
}

// stepsFor leaves out the rows that have been written since they were found wrong. Deletes go first, to free unique values.
func (b *readBack) stepsFor(t *table, fixes []*engine.Fix, matches []match) []*step {
	var doomed []string
	var changes []change
	for i, fix := range fixes {
		switch {
		case fix.Obsolete, matches[i].Stamp != fix.Stamp:
		case fix.Record == nil:
			doomed = append(doomed, fix.Key)
		default:
			changes = append(changes, change{record: *fix.Record, table: t})
		}
	}
	// Compare has let these records pass, so there are no misfits.
	steps, _ := b.compiler.compile(changes)
	if len(doomed) == 0 {
		return steps
	}
	deletes := &step{table: t, shapes: []shape{{action: actDelete}}}
	deletes.stageKeys(doomed, func(int) int { return 0 })
	return append([]*step{deletes}, steps...)
}
