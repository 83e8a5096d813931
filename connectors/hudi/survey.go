package hudi

import (
	"context"
	"errors"
	"slices"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
)

// surveyError is a failure to read a table, which is no fault of the record that called for it.
type surveyError struct{ err error }

func (e *surveyError) Error() string { return e.err.Error() }
func (e *surveyError) Unwrap() error { return e.err }

// survey shows all that the writer has accepted for a table or found in it: first what is
// committed, which it may show more than once, and then the entries that are yet to be.
func (w *writer) survey(ctx context.Context, t *target, committed func(*table.Table) error, spooled func(*entry) error) (err error) {
	if t.schema == nil {
		return nil
	}
	w.busy.Lock()
	defer w.busy.Unlock()
	defer func() {
		if err != nil {
			err = &surveyError{err}
		}
	}()
	if err := w.awaitUpkeep(ctx); err != nil {
		return err
	}
	stored, err := w.tables.table(t.folder)
	if err == nil {
		err = engine.NewBackoff(w.task.Log, "reading the table").Persist(ctx, func() error { return committed(stored) })
	}
	if err != nil {
		return err
	}
	if err := errors.Join(w.seal(ctx), w.describe(false)); err != nil {
		return err
	}
	for _, staged := range slices.Concat(w.unpublished, []stagedBatch{{w.batch, w.held}}) {
		number := slices.IndexFunc(staged.Tables, func(b batchTable) bool { return b.Folder == t.folder })
		if number < 0 {
			continue
		}
		err := readBlobs(ctx, w.blobs, staged.blobs, len(staged.Tables), func(e *entry) error {
			if e.table != number {
				return nil
			}
			return spooled(e)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkWidening reports whether a table's rows fit a schema that extends its own. If not, it bars the widening that is at fault.
func (w *writer) checkWidening(ctx context.Context, t *target, schema *rows.Type) (fits bool, _ error) {
	if t.schema == nil || !schema.MayLose(t.schema) {
		return true, nil
	}
	spooled := upgrader{schema: schema}
	err := w.survey(ctx, t, func(stored *table.Table) error { return stored.CheckUpgrade(ctx, schema) }, spooled.upgrade)
	if loss, lost := errors.AsType[*rows.LossError](err); lost && t.growth.Bar(loss.Widening) {
		return false, nil
	}
	return err == nil, err
}
