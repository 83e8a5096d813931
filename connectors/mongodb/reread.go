package mongodb

import (
	"context"
	"encoding/json"

	"streamctl/engine"
	"streamctl/engine/seek"
	"streamctl/engine/value"
	"streamctl/formats/oplog"
	"streamctl/internal/retry"
)

var _ seek.Rereader = (*config)(nil)

// CanReread implements seek.Rereader.
func (c *config) CanReread(r *engine.Record) bool {
	if c.Emit == emitEntries || r.Key.Kind() != value.KindObject {
		return false
	}
	id := r.Key.Get("_id")
	return !id.Missing() && r.Key == oplog.Key(id) && c.selection().has(r.Table)
}

// documentReader reads documents again for a replay.
type documentReader struct {
	contents
	// position is nil if the job has none.
	position *position
}

// OpenRereader implements seek.Rereader.
func (c *config) OpenRereader(ctx context.Context, task engine.Task, splits []engine.Split) (_ seek.RowReader, err error) {
	d := &documentReader{contents: contents{task: task, backoff: retry.New(task.Log, "reading documents")}}
	if d.cluster, err = dial(c, task.Log); err != nil {
		return nil, err
	}
	err = d.cluster.connectAnd(ctx, func() (err error) {
		if len(splits) == 0 {
			return nil
		}
		if d.position, err = decodePosition(splits[0].Position); err != nil || c.Mode == modeChangeStream {
			return err
		}
		// In another deployment, every document would look deleted.
		return d.cluster.checkShards(ctx, d.position)
	})
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *documentReader) Reread(ctx context.Context, changes []engine.Record) ([]engine.Record, error) {
	keys := map[engine.Table][]value.Value{}
	for i := range changes {
		keys[changes[i].Table] = append(keys[changes[i].Table], changes[i].Key)
	}
	fetched := map[engine.Table][]engine.Record{}
	for table, wanted := range keys {
		var err error
		if fetched[table], err = d.Fetch(ctx, table, wanted); err != nil {
			return nil, err
		}
	}
	current := make([]engine.Record, len(changes))
	for i := range changes {
		r, table := &current[i], changes[i].Table
		*r, fetched[table] = fetched[table][0], fetched[table][1:]
		at := oplog.Time(r.Origin.Position)
		if r.Op, r.Origin = engine.OpUpdate, changes[i].Origin; r.Value.Missing() {
			r.Op, r.Version = engine.OpDelete, at.Version(false)
		}
		if d.position != nil {
			d.position.noteRead(table, at)
		}
	}
	return current, nil
}

func (d *documentReader) Splits() ([]engine.Split, error) {
	if d.position == nil {
		return nil, nil
	}
	data, err := json.Marshal(d.position)
	return []engine.Split{{ID: splitID, Position: data}}, err
}
