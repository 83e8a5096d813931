package pipelines

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"streamctl/engine/cluster"
	"streamctl/engine/config"
	"streamctl/engine/dataflow"
)

// clustered reports whether the file asks for a cluster.
func (p *Pipeline) clustered() bool { return len(p.settings.Cluster.Brokers) > 0 }

// checkFitForCluster reports what cannot move from one worker to another.
func (g *graph) checkFitForCluster(top config.Entry, s *settings) {
	if key, _ := top.Get("cluster"); !s.Checkpoint.durable() {
		g.doc.Report(key.Position, key.Path, "the workers share their checkpoints, so checkpoint.store must not be none")
	}
	for _, n := range g.nodes {
		if n.sound && n.Source != nil && n.Source.Traits().Ephemeral {
			g.doc.Report(n.entry.Position, n.entry.Path, "this source cannot be read again by another worker, so it cannot run on a cluster")
		}
	}
}

// describe returns the nodes' keys, by which workers tell whether they run the same job.
func (g *graph) describe() map[string]string {
	keys := map[string]string{}
	for _, n := range g.nodes {
		for _, configured := range []reflect.Type{reflect.TypeOf(n.Source), reflect.TypeOf(n.Operator), reflect.TypeOf(n.Sink)} {
			if configured != nil && n.sound {
				config.Describe(n.entry, configured.Elem(), keys)
			}
		}
	}
	return keys
}

// clusterDefinition returns nil unless the pipeline runs on a cluster.
func (p *Pipeline) clusterDefinition(options Options) *cluster.Definition {
	if !p.clustered() || options.Print {
		return nil
	}
	return &cluster.Definition{
		Settings: &p.settings.Cluster, Nodes: p.nodes, Parallelism: p.settings.Parallelism, Keys: p.keys,
		Store: p.settings.Checkpoint.newStore(options), Location: p.settings.Checkpoint.location, Options: p.runtimeOptions(options),
	}
}

// Drain commits everything that a stopped job has read, and reads nothing new. It leaves the checkpoint of a single process.
func (p Admin) Drain(ctx context.Context, options Options) error {
	if definition := p.clusterDefinition(options); definition != nil {
		if wasSpread, err := definition.Drain(ctx); wasSpread || err != nil {
			return err
		}
	}
	store := p.settings.Checkpoint.newStore(options)
	if stored, err := store.Retained(ctx, dataflow.WholeTask); err != nil {
		return err
	} else if len(stored) == 0 {
		return fmt.Errorf("there is no checkpoint in %s", store)
	}
	halted := p.runtimeOptions(options)
	halted.Share.Halted = true
	return dataflow.NewJob(p.plan(), halted).Run(ctx)
}

// layout returns nil unless the pipeline runs on a cluster.
func (p *Pipeline) layout(plan *dataflow.Plan) *cluster.Layout {
	if !p.clustered() {
		return nil
	}
	return cluster.NewLayout(plan, p.settings.Cluster.Slots)
}

// Stages describes, for people, how a cluster runs the pipeline, after a blank line. It is empty for a single process.
func (p Admin) Stages() string {
	layout := p.layout(p.plan())
	if layout == nil {
		return ""
	}
	rows := [][]string{{"STAGE", "SLOTS", "NODES", "THROUGH KAFKA FROM"}}
	for _, stage := range layout.Stages {
		var ids []string
		for _, step := range stage.Steps {
			ids = append(ids, step.ID)
		}
		inputs := []string{"-"}
		for i, e := range stage.Inputs {
			inputs = append(inputs[:i], origin{e.From, e.Errors}.String())
		}
		rows = append(rows, []string{strconv.Itoa(stage.Number), strconv.Itoa(stage.Slots), strings.Join(ids, ", "), strings.Join(inputs, ", ")})
	}
	return "\n" + columns(rows)
}
