package rebuild

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamctl/internal/dataflow"
	"streamctl/internal/durable"
	"streamctl/internal/verify"
)

// finish switches before it hands over. After a crash in between, the ordinary job
// has its old positions, from which the new targets get some changes twice and miss none.
func (r *Rebuild) finish(ctx context.Context, home durable.Lease) (err error) {
	own, err := ownTask{r}.Acquire(ctx, Task)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, own.Close()) }()
	next, err := r.successor(home.Latest())
	if err != nil {
		return err
	}
	copied := own.Latest().Manifest
	for _, sink := range r.sinks {
		id := sink.Sink.ID
		tables, err := sink.Tables(ctx, r.quietLog())
		if err != nil {
			return err
		}
		state, err := sink.shadow.Switch(ctx, verify.Task(id, r.Options.Log), copied.Nodes[id].State, tables)
		if err != nil {
			return fmt.Errorf("sink %s: %w", id, err)
		}
		next.Nodes[id] = storedSink(sink.Sink, state)
	}
	if len(r.keeping) == 0 {
		if err := r.handOver(ctx, own, home, next); err != nil {
			return fmt.Errorf("handing the rebuild's state to the job: %w", err)
		}
	}
	if err := home.Commit(ctx, next); err != nil {
		return err
	}
	if err := r.mark(ctx, own, ""); err != nil {
		return err
	}
	r.Options.Log.Info("the rebuild is finished; going on as the ordinary job")
	return nil
}

// successor returns a copy of the ordinary job's last checkpoint, to be stored after it.
func (r *Rebuild) successor(found durable.Found) (*durable.Manifest, error) {
	next := durable.Manifest{Pipeline: r.Options.Pipeline, Lineage: rand.Text()}
	if found.Manifest != nil {
		next = *found.Manifest
	}
	switch {
	case found.Damage != nil:
		return nil, fmt.Errorf("%w; run the job once without --rebuild, which goes back to an older checkpoint if it may", found.Damage)
	case next.Cluster != nil:
		return nil, errSpread
	}
	nodes := map[string]durable.Node{}
	maps.Copy(nodes, next.Nodes)
	next.ID, next.Time, next.Nodes = found.LastID+1, time.Now().UTC(), nodes
	return &next, nil
}

// storedSink is a sink that lacks nothing of its sources, as a checkpoint holds it.
func storedSink(step *dataflow.Step, state []byte) durable.Node {
	traits := step.Sink.Traits()
	node := durable.Node{Type: step.Role() + " " + step.Type, State: state, Target: traits.Target, Guarantee: string(traits.Guarantee)}
	for _, source := range step.Sources() {
		node.Sources = append(node.Sources, source.ID)
	}
	return node
}

// handOver puts the rebuild's positions and operator state into next.
func (r *Rebuild) handOver(ctx context.Context, own, home durable.Lease, next *durable.Manifest) (err error) {
	for _, node := range r.copying {
		if node.Sink != nil {
			continue
		}
		stored := own.Latest().Manifest.Nodes[node.ID]
		stored.Keyed = slices.Clone(stored.Keyed)
		for i := range stored.Keyed {
			if stored.Keyed[i].Blob, err = durable.CopyBlob(ctx, stored.Keyed[i].Blob, own.Blobs(), home.Blobs()); err != nil {
				return err
			}
		}
		next.Nodes[node.ID] = stored
	}
	for _, sink := range r.skipping {
		r.Options.Log.Warn("this sink goes on from where the rebuild ended, without the changes before", "node", sink.ID)
		if sink.Type == r.Printer.Type {
			next.Nodes[sink.ID] = storedSink(sink, nil)
		}
	}
	return nil
}
