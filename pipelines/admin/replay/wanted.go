package replay

import (
	"context"
	"errors"
	"io"
	"slices"

	"streamctl/engine"
	"streamctl/engine/dataflow"
)

// stillWanted reports, for rows as their source has them now, whether each exists and passes every filter on the route.
// One that does not was deleted from the target, or will be.
func (s *session) stillWanted(ctx context.Context, r *route, rows []engine.Record) (wanted []bool, err error) {
	steps := r.steps(s.whole.Plan(), r.source)
	for len(steps) > 0 && !selects(steps[len(steps)-1]) {
		steps = steps[:len(steps)-1]
	}
	processors := map[*dataflow.Step]engine.Processor{}
	defer func() {
		for _, processor := range processors {
			if closer, closes := processor.(io.Closer); closes {
				err = errors.Join(err, closer.Close())
			}
		}
	}()
	for _, step := range steps {
		// Those with state change nothing in a whole row.
		if step.Operator != nil && !step.Operator.Traits().Stateful {
			processor, err := step.Operator.Open(ctx, s.whole.TaskOf(step, ""), nil)
			if err != nil {
				return nil, err
			}
			processors[step] = processor
		}
	}
	filters := slices.DeleteFunc(slices.Clone(steps), func(step *dataflow.Step) bool { return !selects(step) })
	for _, row := range rows {
		emitted, err := follow(row, steps, processors)
		if err != nil {
			return nil, err
		}
		keepsOut := func(step *dataflow.Step) bool { return !slices.ContainsFunc(emitted[step], isRow) }
		wanted = append(wanted, isRow(row) && !slices.ContainsFunc(filters, keepsOut))
	}
	return wanted, nil
}

func selects(step *dataflow.Step) bool { return step.Operator != nil && step.Operator.Traits().Selects }

func isRow(r engine.Record) bool { return !r.Value.Missing() }

// follow returns what each step emits when the first one emits row.
func follow(row engine.Record, steps []*dataflow.Step, processors map[*dataflow.Step]engine.Processor) (map[*dataflow.Step][]engine.Record, error) {
	emitted := map[*dataflow.Step][]engine.Record{}
	for i, step := range steps {
		var out engine.Output
		if i == 0 {
			out.Emit(&row)
		}
		for _, edge := range step.Edges {
			if !edge.Errors {
				out.Records = append(out.Records, emitted[edge.From]...)
			}
		}
		if processor, given := processors[step], out.Records; processor != nil {
			out = engine.Output{}
			if err := errors.Join(processor.Process(given, &out), processor.Flush(&out)); err != nil {
				return nil, err
			}
		}
		emitted[step] = out.Records
	}
	return emitted, nil
}
