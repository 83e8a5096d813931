package dataflow

import (
	"context"

	"streamctl/engine"
)

// CheckResult is the outcome of trying one node's servers.
type CheckResult struct {
	Node string
	Err  error
}

// Check tries every node that is an engine.Checker. It leaves the checkpoint store alone.
func (j *Job) Check(ctx context.Context) []CheckResult {
	var results []CheckResult
	for _, step := range j.plan.Steps {
		checker, ok := step.Source.(engine.Checker)
		if !ok {
			checker, ok = step.Sink.(engine.Checker)
		}
		if ok {
			results = append(results, CheckResult{step.ID, checker.Check(ctx, j.task(step))})
		}
	}
	return results
}
