package rows

import (
	"context"
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
)

// OperatorType is the type of the nodes that the compiler adds.
const OperatorType = "keep_rows"

// Operator is the node that the compiler puts in front of those that need more than their input tells.
type Operator struct {
	// Fields and Whole are those of the Keeper.
	Fields []string
	Whole  bool
	// Alone makes it run as one subtask, which can follow a partial row to its new key.
	Alone bool
}

// Traits implements engine.Operator.
func (o *Operator) Traits() engine.OperatorTraits {
	traits := engine.OperatorTraits{Needs: engine.Structured, Stateful: true, Keyed: !o.Alone, Gives: engine.Changes, Stores: "every row"}
	if !o.Whole {
		traits.Gives, traits.Stores = engine.AnyStream, strings.Join(o.Fields, ", ")+" of every row, unless its key has that"
	}
	return traits
}

// Open implements engine.Operator.
func (o *Operator) Open(_ context.Context, task engine.Task, state engine.State) (engine.Processor, error) {
	return &processor{Keeper{State: state, Task: task, Fields: o.Fields, Whole: o.Whole, Alone: o.Alone}}, nil
}

type processor struct{ keeper Keeper }

func (*processor) Flush(*engine.Output) error { return nil }

func (p *processor) Process(batch []engine.Record, out *engine.Output) error {
	var table engine.Table
	for i := range batch {
		r := &batch[i]
		if last := &batch[max(i-1, 0)]; i == 0 || r.Table != last.Table || r.Origin.Source != last.Origin.Source || r.Origin.Topic != last.Origin.Topic {
			table = TableOf(&p.keeper.Task, r)
		}
		supplied := out.Emit(r)
		var refusal, err error
		switch {
		case r.Op == engine.OpTruncate:
			err = p.keeper.State.Clear(table)
		case r.ChangesRow():
			refusal, err = p.keeper.Supply(table, supplied)
		}
		if err != nil {
			return err
		}
		if supplied.Marks.Has(engine.UnknownRow) && supplied.Marks.Has(engine.HiddenBefore) && !p.keeper.Task.Incomplete {
			// A filter has kept that state of the row out, so no key may be made of it.
			supplied.Before = value.Value{}
		}
		// The node has no errors output that users could read. The next one rejects what is still a patch.
		if refusal != nil {
			*supplied = *r
			supplied.Marks |= engine.UnknownRow
		}
	}
	return nil
}
