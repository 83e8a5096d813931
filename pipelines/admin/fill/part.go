package fill

import (
	"context"

	"streamctl/checkpoint"
	"streamctl/engine/dataflow"
)

// part is the store as one of the two jobs sees it: with its own nodes alone. The others stay in each checkpoint as they are.
type part struct {
	*Fill
	plan *dataflow.Plan
	// apart has the nodes that are filed under checkpoint.FillPrefix. It is nil for the rest of the job.
	apart map[string]bool
}

func (p *part) String() string { return p.Options.Store.String() }

func (p *part) filed(id string) string {
	if p.apart[id] {
		return checkpoint.FillPrefix + id
	}
	return id
}

// Acquire implements checkpoint.Store.
func (p *part) Acquire(ctx context.Context, _ string) (checkpoint.Lease, error) {
	lease, err := p.acquire(ctx)
	if err != nil {
		return nil, err
	}
	m := *p.latest
	// A borrowed node is in both jobs.
	m.Drained, m.Fill, m.Nodes = m.Drained && m.Fill.Drained, nil, map[string]checkpoint.Node{}
	for _, step := range p.plan.Steps {
		if node, stored := p.latest.Nodes[p.filed(step.ID)]; stored {
			m.Nodes[step.ID] = node
		}
	}
	return partLease{shown{lease, &m}, p}, nil
}

// shown is a lease that has found a given checkpoint.
type shown struct {
	checkpoint.Lease
	manifest *checkpoint.Manifest
}

// Latest implements checkpoint.Lease.
func (s shown) Latest() checkpoint.Found {
	return checkpoint.Found{Manifest: s.manifest, LastID: s.manifest.ID}
}

type partLease struct {
	shown
	part *part
}

// Commit implements checkpoint.Lease.
func (l partLease) Commit(ctx context.Context, m *checkpoint.Manifest) error {
	p := l.part
	next := p.successor()
	next.ID = m.ID
	if p.apart == nil {
		next.Drained = m.Drained
	} else {
		next.Fill = &checkpoint.Fill{Sinks: next.Fill.Sinks, Repairs: next.Fill.Repairs, Drained: m.Drained}
	}
	for id, node := range m.Nodes {
		if p.apart != nil && !p.apart[id] {
			node.Sources = next.Nodes[id].Sources // The fill has lent it only some of its inputs.
		}
		next.Nodes[p.filed(id)] = node
	}
	return p.commit(ctx, l.Lease, next)
}
