package cdcmerge

import (
	"errors"
	"fmt"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/merge"
	"streamctl/internal/patch"
)

type processor struct {
	config *config
	rows   engine.State // nil unless materializing
	window merge.Window
}

func (p *processor) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		if err := p.take(&batch[i], out); err != nil {
			return err
		}
		if p.window.Changes() >= p.config.MaxRecords || p.window.Size() >= int(p.config.MaxBytes) {
			p.emitWindow(out)
		}
	}
	return nil
}

func (p *processor) Flush(out *engine.Output) error {
	p.emitWindow(out)
	return nil
}

func (p *processor) take(r *engine.Record, out *engine.Output) error {
	switch {
	case r.Op == engine.OpTruncate && p.rows != nil:
		out.Emit(r)
		return p.rows.Clear(r.Table)
	case r.Op.IsFence():
		out.Emit(r)
		return nil
	case r.Key.Missing() || r.Op == engine.OpAppend:
		p.window.Pass(r)
		return nil
	case p.rows != nil:
		return p.materialize(r, out)
	default:
		if err := p.window.Merge(r); err != nil {
			out.Reject(r, err)
		}
		return nil
	}
}

var errUnknownRow = errors.New("it patches a row that this operator has never seen; the source must start with a first copy (start: snapshot)")

func (p *processor) materialize(r *engine.Record, out *engine.Output) error {
	previous, err := p.rows.Get(r.Table, r.Key)
	if err != nil {
		return err
	}
	whole := *r
	if !previous.Missing() {
		whole.Before = previous
	}
	switch r.Op {
	case engine.OpPatch:
		whole.Op = engine.OpUpdate
		whole.Value, err = applyPatch(previous, r.Value)
	case engine.OpDelete:
		whole.Value = value.Value{}
	default:
	}
	if err == nil {
		err = p.window.Merge(&whole)
	}
	if err != nil {
		out.Reject(r, err)
		return nil
	}
	return p.rows.Put(r.Table, r.Key, whole.Value)
}

func applyPatch(row, encoded value.Value) (value.Value, error) {
	if row.Missing() {
		return row, errUnknownRow
	}
	steps, err := patch.AppendSteps(nil, encoded)
	if err != nil {
		return row, err
	}
	if row, err = patch.Apply(row, steps); err != nil {
		return row, fmt.Errorf("the patch does not fit the kept row, so an earlier change is missing: %w", err)
	}
	return row, nil
}

func (p *processor) emitWindow(out *engine.Output) {
	for r := range p.window.Drain() {
		if r.Op != engine.OpUpdate || !p.config.SplitUpdates || r.Key.Missing() {
			out.Emit(r)
			continue
		}
		removal := out.Emit(r)
		removal.Op, removal.Value = engine.OpDelete, value.Value{}
		insert := out.Emit(r)
		insert.Op, insert.Before = engine.OpInsert, value.Value{}
	}
}
