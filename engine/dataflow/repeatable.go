package dataflow

import (
	"context"
	"fmt"
	"slices"

	"streamctl/engine"
)

// Repeatable reports whether s is a sink for which engine.Task.Repeatable holds.
func (s *Step) Repeatable() bool {
	seen := map[*Step]bool{}
	var repeatable func(step *Step) bool
	repeatable = func(step *Step) bool {
		if seen[step] {
			return false // Two paths interleave differently each time.
		}
		seen[step] = true
		if step.Source != nil {
			_, isLog := step.Source.(engine.LogSource)
			return isLog
		}
		if step.Operator != nil && !step.Operator.Traits().Pointwise {
			return false
		}
		for _, edge := range step.Edges {
			// A shuffle counts even at parallelism 1, so that the answer does not depend on the number of CPUs.
			if edge.Errors || step.Operator != nil && step.wantsKeys(edge) || !repeatable(edge.From) {
				return false
			}
		}
		return true
	}
	return s.Sink != nil && repeatable(s)
}

// feedsRepeatableSink reports whether the records of a step reach a sink that is Repeatable.
func (p *Plan) feedsRepeatableSink(step *Step) bool {
	return slices.ContainsFunc(p.downstream(step), (*Step).Repeatable)
}

// leads reports whether engine.Task.Leads holds for a sink.
func (p *Plan) leads(sink *Step) bool {
	return sink.Repeatable() && !slices.ContainsFunc(sink.Sources(), func(source *Step) bool { return len(p.sinksBehind(source)) > 1 })
}

func (p *Plan) sinksBehind(step *Step) []*Step {
	return slices.DeleteFunc(p.downstream(step), func(s *Step) bool { return s.Sink == nil })
}

// generationFor returns a step's engine.Task.Generation.
func (j *Job) generationFor(asker *Step) func(ctx context.Context, source, split string) (string, error) {
	return func(ctx context.Context, source, split string) (string, error) {
		if step := j.options.Share.Whole.step(source); step != nil {
			if log, isLog := step.Source.(engine.LogSource); isLog {
				generation, err := log.Generation(ctx, j.taskOf(step, asker, false), split)
				return generation, step.blame(err)
			}
		}
		return "", fmt.Errorf("%q is no source that reads logs", source)
	}
}

// positionsInTarget returns where a source that has no checkpoint begins, if its sole destination knows.
func (a *attempt) positionsInTarget(source *Step, splits []string) (map[string][]byte, error) {
	share := a.job.options.Share
	sinks := share.Whole.sinksBehind(share.inWhole(source))
	log, isLog := source.Source.(engine.LogSource)
	if !isLog || len(sinks) != 1 || !sinks[0].Repeatable() {
		return nil, nil
	}
	keeper, keeps := sinks[0].Sink.(engine.PositionKeeper)
	if !keeps {
		return nil, nil
	}
	known, err := keeper.Positions(a.ctx, a.withLease(a.job.taskOf(sinks[0], source, true)), source.ID, splits)
	if err != nil {
		return nil, sinks[0].blame(err)
	}
	positions := make(map[string][]byte, len(known))
	for split, next := range known {
		if positions[split], err = log.PositionAt(next); err != nil {
			return nil, fmt.Errorf("the position of %s that sink %s keeps: %w", split, sinks[0].ID, err)
		}
		a.job.options.Log.Info("starting where the sink's target left off", "node", source.ID, "sink", sinks[0].ID, "split", split, "position", next)
	}
	return positions, nil
}
