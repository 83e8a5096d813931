package synxdb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"streamctl/connectors/synxdb/internal/gpfdist"
	"streamctl/engine"
	"streamctl/internal/retry"
)

// vacuumEvery is the number of transactions from one vacuum of the progress table to the next.
const vacuumEvery = 1000

var errTableChanged = errors.New("its definition has changed")

// loader commits batches, one at a time. After any fault it starts over with a new
// connection: only the progress table says whether the last commit happened, and a
// segment's late request cannot claim rows under a new path.
type loader struct {
	config  *config
	task    engine.Task
	planner *planner
	ledger  *ledger
	backoff *retry.Backoff
	// server is nil if rows travel by COPY.
	server *gpfdist.Server
	// link is nil between a fault and the next attempt.
	link *link

	// seq is the number of the last transaction.
	seq int64
	// The rejects table holds nothing up to dropped, nor after lastReject.
	dropped, lastReject int64
}

// open takes the sink over, and moves s to where the database is. It returns the rejects that s does not cover.
func (l *loader) open(ctx context.Context, s *state) (rejected []engine.Reject, err error) {
	if l.server, err = l.config.chooseTransport(ctx, l.task); err != nil {
		return nil, err
	}
	if err := l.connect(ctx); err != nil {
		return nil, err
	}
	if err := l.ledger.create(ctx, l.link.session); err != nil {
		return nil, err
	}
	// Two processes would otherwise take the sink from each other for ever.
	if err := l.task.CheckOwner(ctx); err != nil {
		return nil, err
	}
	err = l.ledger.claim(ctx, l.link.session, func(seq int64, stored progress) (mismatch error) {
		l.seq, l.lastReject = seq, seq
		if s.Progress, mismatch = s.reconcile(seq, stored); mismatch == nil {
			return nil
		}
		if !l.config.ResetProgress {
			return fmt.Errorf("%w. To go on from the checkpoint anyway, run once with reset_progress: true. To start over, empty the tables and use streamctl checkpoint reset", mismatch)
		}
		l.task.Log.Warn("going on from the checkpoint, as reset_progress asks; remove that key now", "error", mismatch)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l.ledger.rejectsAfter(ctx, l.link.session, s.Seq)
}

func (l *loader) connect(ctx context.Context) error {
	s, err := l.config.connect(ctx)
	if err != nil {
		return err
	}
	if l.link = newLink(s, l.config.RejectLimit); l.server == nil {
		return nil
	}
	return l.link.useGpfdist(ctx, l.server)
}

func (l *loader) disconnect() {
	if l.link != nil {
		l.link.close()
		l.link = nil
	}
}

func (l *loader) close() error {
	if l.disconnect(); l.server == nil {
		return nil
	}
	return l.server.Close()
}

// commit returns once the batch is in the database, and b.rejected holds what was left out.
func (l *loader) commit(ctx context.Context, b *batch) error {
	if err := l.backoff.Persist(ctx, func() error { return l.persist(ctx, b) }); err != nil {
		return err
	}
	if l.seq++; len(b.rejected) > 0 {
		l.lastReject = l.seq
	}
	l.dropped = b.covered
	l.task.Monitor.Count("batches_committed", 1)
	switch {
	case b.fence != nil:
		l.disconnect() // The temporary tables have the old columns.
	case l.link.greenplum && l.seq%vacuumEvery == 0:
		if _, err := l.link.run(ctx, l.ledger.vacuum()); err != nil && ctx.Err() == nil {
			l.task.Log.Warn("vacuuming the progress table failed", "error", err)
		}
	}
	return nil
}

// persist gets past the faults that another plan or more care can cure.
func (l *loader) persist(ctx context.Context, b *batch) error {
	const mostPlans = 3
	for plans := 1; ; {
		err := l.attempt(ctx, b)
		if err == nil {
			return nil
		}
		l.disconnect()
		switch {
		case isRefusal(err) && !b.sifting && b.fence == nil:
			b.sifting = true
			l.task.Monitor.Count("batches_sifted", 1)
		case isOutdated(err) && plans < mostPlans:
			plans++
			if err := l.planner.planAfresh(ctx, b); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

func (l *loader) attempt(ctx context.Context, b *batch) error {
	if l.link == nil {
		if err := l.connect(ctx); err != nil {
			return err
		}
		switch seq, err := l.ledger.settle(ctx, l.link.session); {
		case err != nil, seq == l.seq+1:
			return err // If nil, only the reply to the last COMMIT was lost.
		case seq != l.seq:
			return l.ledger.blame(fmt.Errorf("the database has gone from batch %d to batch %d, as after a restore or a failover; start the job again to check it against the checkpoint", l.seq, seq))
		}
	}
	if err := l.transact(ctx, b); err != nil {
		return err
	}
	if b.sifting && l.server != nil {
		l.link.server = l.server
	}
	return nil
}

func (l *loader) transact(ctx context.Context, b *batch) error {
	if err := l.checkRejects(b.misfits); err != nil {
		return err
	}
	if b.sifting {
		l.link.server = nil // Failed statements would leave requests behind that could claim the next rows.
	}
	if err := l.link.prepare(ctx, b.steps); err != nil {
		return err
	}
	if err := l.begin(ctx, b); err != nil {
		return err
	}
	b.underway()
	rejected, err := l.apply(ctx, b)
	if err == nil {
		err = l.checkRejects(rejected)
	}
	if err != nil {
		return err
	}
	b.rejected = rejected
	last := l.ledger.keepRejects(l.seq+1, rejected)
	if l.dropped < min(l.lastReject, b.covered) {
		last = append(last, l.ledger.dropRejects(b.covered))
	}
	if len(last) > 0 {
		if _, err := l.link.run(ctx, last...); err != nil {
			return l.ledger.blame(err)
		}
	}
	_, err = l.link.run(ctx, sql("COMMIT"))
	return err
}

// checkRejects keeps a commit from passing records that have nowhere to go, so that they can still be loaded once the cause is mended.
func (l *loader) checkRejects(rejected []engine.Reject) error {
	if len(rejected) == 0 || l.task.ErrorsRead {
		return nil
	}
	return halt(&rejected[0], "To set such records aside and go on, give a sink the input "+l.task.Node+".errors")
}

// halt returns the error that stops the job at a record. The reason is not wrapped: it is never a passing fault.
func halt(r *engine.Reject, advice string) error {
	return fmt.Errorf("cannot load the record from %s: %s. Nothing of its batch was loaded. %s", r.Record.Origin, r.Reason.Error(), advice)
}

// begin opens the transaction, moves the progress, and makes sure that the tables are as the steps expect.
func (l *loader) begin(ctx context.Context, b *batch) error {
	statements := []statement{sql("BEGIN"), recurring(l.ledger.advance(l.seq+1, b.progress))}
	var tables []*table
	for _, s := range b.steps {
		if s.staged() {
			// Otherwise a column could be added after the check, and replacing a row would lose its value.
			statements = append(statements, sql("LOCK TABLE "+s.table.name.quoted()+" IN ACCESS SHARE MODE"))
		}
		tables = append(tables, s.table)
	}
	statements = slices.CompactFunc(statements, func(a, b statement) bool { return a.text == b.text })
	tables = slices.Compact(tables)
	for _, t := range tables {
		statements = append(statements, recurring(l.link.fingerprintOf(t.name)))
	}
	results, err := l.link.run(ctx, statements...)
	if err != nil {
		return err
	}
	if results[1].CommandTag.RowsAffected() != 1 {
		return l.ledger.blame(errFenced)
	}
	for i, result := range results[len(results)-len(tables):] {
		if err := tables[i].verify(result); err != nil {
			return tables[i].blame(err)
		}
	}
	return nil
}

// apply changes the tables, and returns the records that it left out.
func (l *loader) apply(ctx context.Context, b *batch) ([]engine.Reject, error) {
	if len(b.statements) > 0 {
		if _, err := l.link.run(ctx, b.statements...); err != nil {
			return nil, fmt.Errorf("applying the %s from %s: %w", b.fence.Op, b.fence.Origin, err)
		}
	}
	if b.sifting {
		return newSifter(l.config, l.task, l.link).run(ctx, b.changes)
	}
	rejected := slices.Clone(b.misfits)
	for _, s := range b.steps {
		skipped, err := l.link.load(ctx, s, len(b.changes) == 1)
		if err != nil {
			return nil, s.table.blame(err)
		}
		rejected = append(rejected, skipped...)
	}
	return rejected, nil
}
