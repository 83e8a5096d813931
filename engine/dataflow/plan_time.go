package dataflow

import (
	"fmt"
	"slices"
)

// CheckTiming says why a step that gives records their event time cannot follow the splits of its source, or returns nil.
// The answer does not depend on the parallelism.
func (s *Step) CheckTiming() error {
	if !s.timed() {
		return nil
	}
	parallel := slices.ContainsFunc(s.Sources(), func(source *Step) bool { return source.Source.Traits().Parallel })
	for step := s; step.Source == nil; step = step.Edges[0].From {
		var cause string
		switch traits := step.Operator.Traits(); {
		case len(step.Edges) > 1:
			cause = "has several inputs; give each of those an operator like this one"
		case step.Edges[0].Errors:
			cause = "reads dead letters, which have no splits"
		case step.wantsKeys(step.Edges[0]) && (parallel || !step.Added), step.Edges[0].From.rekeys():
			cause = "gets its records spread by key; put this operator nearer to the source"
		case parallel && traits.RunsAlone():
			cause = "gathers the records of all readers; put this operator in front of it"
		default:
			continue
		}
		return fmt.Errorf("event time is followed for each split of a source, but %s %s", step.ID, cause)
	}
	return nil
}

func (s *Step) timed() bool { return s.Operator != nil && s.Operator.Traits().Timing != nil }

// TimedBy returns the steps that have given the records of s their event time.
func (s *Step) TimedBy() []*Step { return s.nearest((*Step).timed) }

func (s *Step) rekeys() bool { return s.Operator != nil && s.Operator.Traits().Rekeys }

// keepsInputsApart reports whether a fence that comes by several inputs is shown to the step's node once for each.
func (s *Step) keepsInputsApart() bool {
	return s.Relay || s.Operator != nil && s.Operator.Traits().InputsApart
}

// WantsProgress reports whether an operator with timers lies at or behind s.
func (s *Step) WantsProgress() bool { return s.wantsProgress }
