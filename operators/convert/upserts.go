package convert

import (
	"errors"

	"streamctl/engine"
)

const asUpserts = "upserts"

var errNoKey = errors.New("it has no key, so it cannot be a row of a table; remove as: upserts, or give every message a key")

// upserts reads keyed events as the changes of a table.
type upserts struct{}

func (upserts) Flush(*engine.Output) error { return nil }

func (upserts) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		r := &batch[i]
		if r.Op == engine.OpAppend && !r.Key.Present() {
			out.Reject(r, errNoKey)
			continue
		}
		change := out.Emit(r)
		if r.Op != engine.OpAppend {
			continue
		}
		change.Op = engine.OpUpdate
		if r.Value.Missing() {
			change.Op = engine.OpDelete
		}
		if change.Table == (engine.Table{}) {
			change.Table.Name = r.Origin.Topic
		}
	}
	return nil
}
