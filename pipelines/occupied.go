package pipelines

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/dataflow"
	"streamctl/pipelines/admin/fill"
	"streamctl/pipelines/admin/verify"
)

// checkEmptied refuses to fill a target that still has rows. A fill removes none, and adds those without a key again.
func (j *choosingJob) checkEmptied(ctx context.Context, requests []fill.Request, latest *checkpoint.Manifest) error {
	var others []string
	for _, node := range j.nodes {
		if node.Sink != nil && !slices.ContainsFunc(requests, func(r fill.Request) bool { return r.Node == node.ID && !r.Repairs }) {
			others = append(others, node.ID)
		}
	}
	for _, request := range requests {
		if request.Repairs {
			continue
		}
		places, err := j.occupied(ctx, j.options, request.Node, others, latest)
		if err != nil {
			return err
		}
		if places == "" {
			continue
		}
		ways := "Empty all of the sink's target"
		if j.checkRepair(request.Node) == nil && !dataflow.HasAppended(latest, request.Node) {
			ways = "Mend them in place with streamctl run --repair " + request.Node + ", or empty all of the sink's target"
		}
		return fmt.Errorf("sink %s cannot be filled, because there are still rows in %s, which a fill would leave there or repeat. %s. "+
			"If those rows are another writer's, add --accept-gap %[1]s to the fill", request.Node, places, ways)
	}
	return nil
}

// checkFirstStart refuses a job without a checkpoint whose indices have documents already. Its first copy of MongoDB
// would not remove those that were deleted meanwhile. The sinks that deliver exactly once know such a job by their stamps.
func (j *choosingJob) checkFirstStart(ctx context.Context, due agenda) error {
	if !j.settings.Checkpoint.durable() {
		return nil
	}
	plan, rebuilding := j.plan(), j.rebuilding(due)
	for _, step := range plan.Steps {
		chosen := slices.Contains(rebuilding, step.ID) || due.hasFill(step.ID)
		if step.Sink == nil || step.Sink.Traits().Guarantee != engine.Converges || chosen || j.checkRepair(step.ID) != nil {
			continue
		}
		if _, unfit := verify.PathTo(plan, step); unfit != nil {
			continue
		}
		if latest, err := j.latestCheckpoint(ctx, j.options); latest != nil || err != nil {
			return err
		}
		places, err := j.occupied(ctx, j.options, step.ID, nil, nil)
		if err != nil {
			return err
		}
		if places == "" {
			continue
		}
		// The documents may be those of a worker that has started at the same time.
		if latest, err := j.latestCheckpoint(ctx, j.options); latest != nil || err != nil {
			return err
		}
		return fmt.Errorf("sink %s: there are documents in %s, but the job has no checkpoint in %s, so those that the source has deleted meanwhile would stay. "+
			"If this job has written them, put its checkpoints back, or use streamctl run --rebuild or run --repair %[1]s. "+
			"If they are another writer's and should stay, run once with --accept-gap %[1]s", step.ID, places, j.runtimeOptions(j.options).Store)
	}
	return nil
}

// occupied names the places of a sink that have rows, unless the user has accepted those.
func (p *Pipeline) occupied(ctx context.Context, options Options, sink string, apart []string, latest *checkpoint.Manifest) (string, error) {
	if slices.Contains(options.AcceptGap, sink) {
		return "", nil
	}
	places, err := verify.Occupied(ctx, p.plan(), sink, apart, verify.Options{
		Pipeline: p.settings.Name, Log: options.Log, Latest: func(context.Context) (*checkpoint.Manifest, error) { return latest, nil },
	})
	switch {
	case err == nil:
		return strings.Join(places, ", "), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case engine.IsPassing(err):
		return "", fmt.Errorf("sink %s: %w", sink, err)
	default:
		// Writing takes fewer privileges than reading.
		options.Log.Warn("it is unknown whether the target has earlier rows, which would stay", "node", sink, "error", err)
		return "", nil
	}
}
