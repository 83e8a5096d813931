package synxdb

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"streamctl/engine"
)

// sifter loads a batch that the database has refused as a whole. It halves the
// records, in their order, until each part loads or is a single record. That also
// resolves what only merging broke: two spellings of a key, or a child before its parent.
type sifter struct {
	limit    int
	node     string
	link     *link
	compiler *compiler

	rejected []engine.Reject
	refusals map[*table]int
}

func newSifter(c *config, task engine.Task, l *link) *sifter {
	return &sifter{limit: c.RejectLimit, node: task.Node, link: l, compiler: newCompiler(c), refusals: map[*table]int{}}
}

// run works within the open transaction, and returns the records that it left out.
func (f *sifter) run(ctx context.Context, changes []change) ([]engine.Reject, error) {
	// At COMMIT, a constraint could no longer be traced to a record.
	if _, err := f.link.run(ctx, sql("SET CONSTRAINTS ALL IMMEDIATE")); err != nil {
		return nil, err
	}
	err := f.sift(ctx, changes)
	return f.rejected, err
}

func (f *sifter) sift(ctx context.Context, changes []change) error {
	refusal, err := f.try(ctx, changes)
	switch {
	case refusal == nil || err != nil:
		return err
	case len(changes) == 1:
		return f.refuse(&changes[0], refusal)
	}
	half := len(changes) / 2
	if err := f.sift(ctx, changes[:half]); err != nil {
		return err
	}
	return f.sift(ctx, changes[half:])
}

// try loads all of the changes or none.
func (f *sifter) try(ctx context.Context, changes []change) (refusal, err error) {
	steps, misfits, err := f.compiler.compile(changes)
	if err != nil {
		return nil, err
	}
	for _, s := range steps {
		if s.staged() {
			// Outside the savepoint, so that it outlives a refusal.
			if _, err := f.link.stageOf(ctx, s); err != nil {
				return nil, s.table.blame(err)
			}
		}
	}
	if _, err := f.link.run(ctx, sql("SAVEPOINT part")); err != nil {
		return nil, err
	}
	for _, s := range steps {
		if _, failure := f.link.load(ctx, s, len(changes) == 1); isRefusal(failure) {
			_, err = f.link.run(ctx, sql("ROLLBACK TO SAVEPOINT part"), sql("RELEASE SAVEPOINT part"))
			return failure, err
		} else if failure != nil {
			return nil, s.table.blame(failure)
		}
	}
	f.rejected = append(f.rejected, misfits...)
	_, err = f.link.run(ctx, sql("RELEASE SAVEPOINT part"))
	return nil, err
}

func (f *sifter) refuse(ch *change, refusal error) error {
	reject := engine.Reject{Record: ch.record, Reason: ch.table.blame(explain(ch, refusal))}
	switch f.refusals[ch.table]++; {
	case f.limit == 0:
		return halt(&reject, "To set such records aside and go on, set reject_limit, and give a sink the input "+f.node+".errors")
	case f.refusals[ch.table] >= f.limit:
		return halt(&reject, fmt.Sprintf("With it, the database has refused %d rows of that batch, which is the reject_limit", f.limit))
	}
	f.rejected = append(f.rejected, reject)
	return nil
}

// explain words the database's refusal of one record, with the column if it names one.
func explain(ch *change, refusal error) error {
	fault, fromServer := errors.AsType[*pgconn.PgError](refusal)
	if !fromServer {
		return refusal
	}
	const uniqueViolation, foreignKeyViolation = "23505", "23503"
	text := fault.Message
	if fault.Detail != "" && hasCode(fault, uniqueViolation, foreignKeyViolation) {
		text += ": " + strings.TrimSuffix(fault.Detail, ".")
	}
	text += " (SQLSTATE " + fault.Code + ")"
	if fault.Code == uniqueViolation && ch.record.Op == engine.OpAppend {
		text += "; upsert: true makes a plain row replace the one with its key"
	}
	// The context of an error in COPY reads: COPY items, line 1, column price: "abc".
	_, named, _ := strings.Cut(fault.Where, ", column ")
	for i := range ch.table.columns {
		if c := &ch.table.columns[i]; c.name == fault.ColumnName || named == c.name || strings.HasPrefix(named, c.name+": ") {
			return c.blame(errors.New(text))
		}
	}
	return errors.New(text)
}
