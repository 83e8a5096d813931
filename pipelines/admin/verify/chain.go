package verify

import (
	"context"
	"fmt"

	"streamctl/engine"
	"streamctl/engine/dataflow"
)

// chain passes records along a path, one at a time, so that each result has a record to answer for it.
type chain struct {
	*Path
	probe *dataflow.Probe
	// rekeys has that trait of each operator, by its id.
	rekeys map[string]bool
}

// outcome is what has become of a record. It is valid until the next one passes.
type outcome struct {
	arrived []engine.Record
	// rejected says that an operator has turned something down.
	rejected bool
	// blocking holds those rejects after which the target keeps a row as it was. An operator that Rekeys deletes the row instead.
	blocking []engine.Reject
}

func (p *Path) openChain(ctx context.Context, job *dataflow.Job, memory dataflow.Memory) (_ *chain, err error) {
	c := &chain{Path: p, rekeys: map[string]bool{}}
	for _, step := range p.Operators {
		c.rekeys[step.ID] = step.Operator.Traits().Rekeys
	}
	c.probe, err = job.OpenProbe(ctx, p.Operators, memory)
	return c, err
}

func (c *chain) close() error { return c.probe.Close() }

func (c *chain) pass(source string, r *engine.Record) (outcome, error) {
	rejects, err := c.probe.Pass(source, r)
	o := outcome{arrived: c.probe.Arrived(c.Sink.ID), rejected: len(rejects) > 0}
	for _, reject := range rejects {
		if !c.rekeys[reject.Node] {
			reject.Reason = fmt.Errorf("operator %s rejects it: %w", reject.Node, reject.Reason)
			o.blocking = append(o.blocking, reject.Reject)
		}
	}
	return o, err
}
