package dataflow

// wire creates a stage for every subtask of every step, and the workers and channels between them.
func (a *attempt) wire() {
	stagesOf := map[*Step][]*stage{}
	for _, step := range a.job.plan.Steps {
		stages := make([]*stage, step.Subtasks)
		for i := range stages {
			s := &stage{attempt: a, step: step, subtask: i}
			if len(step.Edges) == 1 && step.Edges[0].Route == Chained {
				upstream := stagesOf[step.Edges[0].From][i]
				s.worker = upstream.worker
				out := upstream.outlet(step.Edges[0].Errors)
				out.chained = append(out.chained, s)
			} else {
				s.worker = newWorker(s)
				a.workers = append(a.workers, s.worker)
			}
			stages[i] = s
		}
		for _, edge := range step.Edges {
			if edge.Route != Chained {
				connect(edge, stagesOf[edge.From], stages, a.job.options.Share.wantsWholePositions(step))
			}
		}
		stagesOf[step] = stages
		a.stages = append(a.stages, stages...)
	}
}

func connect(edge Edge, upstream, downstream []*stage, whole bool) {
	for i, from := range upstream {
		targets := downstream
		if edge.Route == Forward {
			targets = downstream[i%len(downstream):][:1]
		}
		ex := &exchange{filling: make([]*batch, len(targets)), whole: whole}
		for _, to := range targets {
			ex.channels = append(ex.channels, to.worker.inbox.newChannel(to.worker))
		}
		out := from.outlet(edge.Errors)
		out.exchanges = append(out.exchanges, ex)
	}
}
