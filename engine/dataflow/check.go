package dataflow

import (
	"context"
)

// CheckResult is the outcome of trying one node's servers.
type CheckResult struct {
	Node string
	Err  error
}

// Check tries every node that has an engine.Checker. It leaves the checkpoint store alone.
func (j *Job) Check(ctx context.Context) []CheckResult {
	var results []CheckResult
	for _, step := range j.plan.Steps {
		checker := step.SourceTraits().Checker
		if checker == nil {
			checker = step.SinkTraits().Checker
		}
		if checker != nil {
			results = append(results, CheckResult{step.ID, checker.Check(ctx, j.task(step))})
		}
	}
	return results
}
