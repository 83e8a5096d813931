package hudi

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"streamctl/checkpoint"
	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/engine/kit/nametemplate"
	"streamctl/engine/schema"
	"streamctl/formats/avro"
)

// writer spools records, and stages the spool when a commit is due.
type writer struct {
	*publisher
	config *config

	byParts  map[engine.NameParts]*target
	byFolder map[string]*target
	// restored is the number of the first batch that this process could stage.
	restored int64

	// The open batch is its tables, the blobs of earlier checkpoints, and the spool.
	batch   batch
	touched []*target
	held    []checkpoint.Blob
	spool   spool
	// alarm asks for a checkpoint when the batch is due. It is nil while the batch is empty.
	alarm *time.Timer

	branches  avro.ShortBranches
	encoder   rows.Encoder
	addresser addresser
}

func openWriter(ctx context.Context, c *config, task engine.Task, from engine.Restored) (_ *writer, err error) {
	w := &writer{
		config: c, byParts: map[engine.NameParts]*target{}, byFolder: map[string]*target{},
		batch: batch{Version: batchVersion, Job: rand.Text(), Number: 1, Opened: time.Now().UTC(), Inherits: task.Leads, Chosen: task.Resumed},
		held:  from.Held, addresser: addresser{ownKeys: len(c.Key) == 0},
	}
	if from.State != nil {
		if w.batch, err = decodeBatch(from.State); err != nil {
			return nil, err
		}
	}
	w.batch.Chosen = w.batch.Chosen || from.AcceptGap
	w.restored = w.batch.Number
	if w.batch.Opened.After(time.Now()) {
		w.batch.Opened = time.Now().UTC()
	}
	tables, err := openCatalog(ctx, c, task, w.batch.Job)
	if err != nil {
		return nil, err
	}
	if tables.declared, err = c.declaredSchema(ctx); err != nil {
		return nil, err
	}
	ledger := newLedger(task, tables, w.batch.Committed)
	if err := ledger.verify(ctx, ledger.folders(), from.AcceptGap); err != nil {
		return nil, err
	}
	w.batch.Version, w.batch.Committed = batchVersion, nil
	w.publisher = newPublisher(ctx, task, tables, ledger, newKin(task, w.batch.Job, w.batch.Chosen), from.Blobs)
	if err := w.restore(ctx, from.Pending); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// restore takes the tables from the batches that are not published, which know more than the tables themselves.
func (w *writer) restore(ctx context.Context, pending []checkpoint.Committable) error {
	var known []batchTable
	for _, staged := range pending {
		b, err := decodeBatch(staged.Data)
		if err != nil {
			return err
		}
		known = append(known, b.Tables...)
		w.expect(b, staged.Blobs)
	}
	// If the only table is refused, the job stops at once, not at its first record.
	if w.tables.folder.IsFixed() {
		if _, err := w.target(ctx, ""); err != nil {
			return err
		}
		w.batch.Inherits = false
	}
	for i, stored := range slices.Concat(known, w.batch.Tables) {
		t, err := w.target(ctx, stored.Folder)
		if err != nil {
			return err
		}
		schema, err := rows.Parse(string(stored.Schema))
		if err != nil {
			return fmt.Errorf("the stored batch is unreadable: %w", err)
		}
		if t.schema, err = w.tables.fit(stored.Folder, &stored.Definition, schema, t.growth.Foreign); err != nil {
			return err
		}
		t.definition, t.offsets.Offsets = &stored.Definition, stored.Offsets
		if i >= len(known) {
			w.touch(t)
			t.strayed = stored.Strayed
		}
	}
	return nil
}

func (w *writer) target(ctx context.Context, folder string) (*target, error) {
	if t := w.byFolder[folder]; t != nil {
		return t, nil
	}
	s, err := w.tables.inspect(ctx, folder)
	if err != nil {
		return nil, err
	}
	if s.Published.Batch >= w.restored {
		return nil, fmt.Errorf("table %s holds rows that this job wrote after the checkpoint that it starts from, and would get them twice; start from the latest checkpoint", s.Definition.Name)
	}
	if err := w.admit(folder, &s); err != nil {
		return nil, w.tables.blame(folder, err)
	}
	t := &target{
		folder: folder, shape: shape{s.Definition, s.Schema}, keySample: s.KeySample, offsets: w.newTracker(&s.Past),
		described: map[*schema.Schema]bool{}, growth: rows.Growth{Foreign: s.Foreign}, number: -1,
	}
	w.byFolder[folder] = t
	return t, nil
}

// admit fails if a table holds, from another writer, rows that this job would write. Otherwise it watches what the job relies on.
func (w *writer) admit(folder string, s *table.Summary) error {
	if known := w.ledger.markOf(folder); known != (table.Mark{}) {
		return w.kin.checkSince(&s.Past, known.Instant)
	}
	if s.Published.Batch == 0 {
		// Positions finds only a table whose folder follows from the topic.
		byTopic, err := w.tables.folderOf(engine.NameParts{Topic: s.Offsets.Topic})
		if err := w.kin.checkFirst(&s.Past, w.batch.Inherits && err == nil && byTopic == folder); err != nil {
			return err
		}
	}
	if s.Published.Batch == 0 && !w.kin.holdsOurs(&s.Past) {
		return nil
	}
	if !w.batch.Chosen {
		s.Published.Accepted = ""
	}
	w.ledger.adopt(folder, s.Published)
	return nil
}

// touch puts a table in the open batch.
func (w *writer) touch(t *target) {
	if t.number >= 0 {
		return
	}
	t.number, w.touched = len(w.touched), append(w.touched, t)
	if w.alarm == nil && w.config.CommitInterval > 0 {
		w.alarm = time.AfterFunc(w.untilDue(), w.task.RequestCheckpoint)
	}
}

func (w *writer) untilDue() time.Duration {
	return time.Until(w.batch.Opened.Add(w.config.CommitInterval))
}

// Write implements engine.Writer.
func (w *writer) Write(ctx context.Context, records []engine.Record, rejects *engine.Rejects) error {
	var t *target
	var parts engine.NameParts
	for i := range records {
		r := &records[i]
		if r.Op == engine.OpTruncate && w.config.OnTruncate == truncateIgnore {
			continue
		}
		if t == nil || nametemplate.PartsOf(r) != parts {
			parts = nametemplate.PartsOf(r)
			t = w.byParts[parts]
		}
		if t == nil {
			folder, err := w.tables.folderOf(parts)
			if err == nil {
				err = w.tables.checkStorable(ctx, folder)
			}
			if err != nil {
				rejects.Reject(r, err)
				continue
			}
			if t, err = w.target(ctx, folder); err != nil {
				return err
			}
			w.byParts[parts] = t
		}
		if err := w.track(ctx, t, &r.Origin); err != nil {
			return err
		}
		if reason := w.accept(ctx, t, r); reason != nil {
			if failure, failed := errors.AsType[*surveyError](reason); failed {
				return failure.err
			}
			rejects.Reject(r, reason)
		}
		if err := w.spool.Spill(ctx, w.blobs); err != nil {
			return err
		}
	}
	return nil
}

// Prepare implements engine.Writer. While upkeep runs, the batch stays open: hudi-rs
// would hide the logs of a group that is being compacted, and the barrier would wait.
func (w *writer) Prepare(ctx context.Context, barrier engine.Barrier, _ *engine.Rejects) (prepared engine.Prepared, err error) {
	// Without a commit_interval, the commits keep the pace of the regular checkpoints.
	due := len(w.touched) > 0 && (barrier.Final || w.untilDue() <= 0 && (!barrier.Early || w.config.CommitInterval > 0))
	idle, err := w.pollUpkeep(ctx, barrier.Final, due)
	if err != nil {
		return prepared, err
	}
	committed, err := w.ledger.snapshot()
	if err != nil {
		return prepared, err
	}
	// Before the seal, since the store removes only blobs that a checkpoint has named.
	if barrier.Early {
		if w.held, err = joinSmall(ctx, w.blobs, w.held); err != nil {
			return prepared, err
		}
	}
	if err := w.seal(ctx); err != nil {
		return prepared, err
	}
	if err := w.describe(due && idle); err != nil {
		return prepared, err
	}
	if due && idle {
		data, err := json.Marshal(w.batch)
		if err != nil {
			return prepared, err
		}
		prepared.Staged = []checkpoint.Committable{{Data: data, Blobs: w.held}}
		w.expect(w.batch, w.held)
		w.openNextBatch()
	}
	state := w.batch
	state.Committed, prepared.Held = committed, w.held
	prepared.State, err = json.Marshal(state)
	return prepared, err
}

// seal ends the open blob.
func (w *writer) seal(ctx context.Context) error {
	sealed, err := w.spool.Seal(ctx, w.blobs)
	w.held = slices.Concat(w.held, sealed)
	for _, t := range w.touched {
		t.spooled = nil
	}
	return err
}

// describe lists the open batch's tables.
func (w *writer) describe(staging bool) error {
	w.batch.Tables = nil
	for _, t := range w.touched {
		if staging {
			// Readers need a column for each partition field, even if it has only been null.
			t.schema = t.schema.WithColumns(t.definition.PartitionBy)
		}
		text, err := t.schema.Avro()
		if err != nil {
			return err
		}
		w.batch.Tables = append(w.batch.Tables, batchTable{t.folder, *t.definition, json.RawMessage(text), t.offsets.Offsets, t.strayed, w.config.OrderBy})
	}
	return nil
}

func (w *writer) openNextBatch() {
	for _, t := range w.touched {
		t.number, t.strayed = -1, false
	}
	w.stopAlarm()
	w.batch.Number, w.batch.Opened, w.batch.Tables, w.touched, w.held = w.batch.Number+1, time.Now().UTC(), nil, nil, nil
}

func (w *writer) stopAlarm() {
	if w.alarm != nil {
		w.alarm.Stop()
		w.alarm = nil
	}
}

// Close implements engine.Writer.
func (w *writer) Close() error {
	w.stopAlarm()
	w.stop()
	return w.spool.Discard()
}
