package replay

import (
	"context"
	"errors"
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
	probe, err := s.whole.OpenProbe(ctx, steps, dataflow.Forgetting)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, probe.Close()) }()
	filters := slices.DeleteFunc(steps, func(step *dataflow.Step) bool { return !selects(step) })
	keepsOut := func(step *dataflow.Step) bool { return !slices.ContainsFunc(probe.Emitted(step.ID), isRow) }
	for i := range rows {
		if _, err := probe.Pass(r.source.ID, &rows[i]); err != nil {
			return nil, err
		}
		wanted = append(wanted, isRow(rows[i]) && !slices.ContainsFunc(filters, keepsOut))
	}
	return wanted, nil
}

func selects(step *dataflow.Step) bool { return step.Operator != nil && step.Operator.Traits().Selects }

func isRow(r engine.Record) bool { return !r.Value.Missing() }
