package positions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/engine"
	"streamctl/engine/cluster"
	"streamctl/engine/dataflow"
	"streamctl/pipelines/admin/rebuild"
)

// Summary is a checkpoint or a savepoint.
type Summary struct {
	// Task is set for a checkpoint, and Name for a savepoint.
	Task string `json:"task,omitempty"`
	Name string `json:"name,omitempty"`
	// Owner is the worker that has a cluster's task.
	Owner string    `json:"owner,omitempty"`
	ID    uint64    `json:"id"`
	Time  time.Time `json:"time,omitzero"`
	State State     `json:"state"`
	Bytes int64     `json:"bytes"`
	// Damage says what is wrong with a damaged one.
	Damage string `json:"damage,omitempty"`
}

// State is what a job was doing at a checkpoint.
type State string

const (
	stateDrained State = "drained"
	stateMidRun  State = "mid-run"
	stateStaged  State = "staged"
	stateSpread  State = "spread"
	stateDamaged State = "damaged"
	stateMissing State = "missing"
)

func summarize(task, owner string, stored *stores.Stored) Summary {
	s := Summary{Task: task, Owner: owner, ID: stored.ID, State: stateMidRun}
	m := stored.Manifest
	switch {
	case m == nil && stored.Damage == nil:
		s.State = stateMissing
		return s
	case m == nil:
		s.State, s.Damage = stateDamaged, stored.Damage.Error()
		return s
	case m.Cluster != nil:
		s.State = stateSpread
	case len(stagedIn(m)) > 0:
		s.State = stateStaged
	case m.Drained:
		s.State = stateDrained
	}
	s.Time, s.Bytes = m.Time, m.Size()
	return s
}

// Listing is all that a store holds of a job.
type Listing struct {
	Store       string    `json:"store"`
	Checkpoints []Summary `json:"checkpoints"`
	Savepoints  []Summary `json:"savepoints"`
}

// tasks returns the job's tasks, each with at least one checkpoint, which may be the zero value.
// A rebuild that is under way comes last.
func (j *Editor) tasks(ctx context.Context) ([]cluster.StoredTask, error) {
	tasks, err := j.ordinaryTasks(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := j.Store.Retained(ctx, rebuild.Task)
	if n := len(stored); n > 0 && (stored[n-1].Manifest == nil || stored[n-1].Manifest.Lineage != "") {
		tasks = append(tasks, cluster.StoredTask{Name: rebuild.Task, Checkpoints: stored[n-1:]})
	}
	return tasks, err
}

func (j *Editor) ordinaryTasks(ctx context.Context) ([]cluster.StoredTask, error) {
	home, err := j.Store.Retained(ctx, dataflow.WholeTask)
	if len(home) == 0 || err != nil {
		return nil, err
	}
	if latest := home[len(home)-1].Manifest; latest == nil || latest.Cluster == nil || j.Cluster == nil {
		return []cluster.StoredTask{{Name: dataflow.WholeTask, Checkpoints: home}}, nil
	}
	tasks, err := j.Cluster.Inspect(ctx)
	for i := range tasks {
		if len(tasks[i].Checkpoints) == 0 {
			tasks[i].Checkpoints = make([]stores.Stored, 1)
		}
	}
	return tasks, err
}

// List changes nothing, so the job may be running.
func (j *Editor) List(ctx context.Context) (Listing, error) {
	listing := Listing{Store: j.Store.String(), Checkpoints: []Summary{}, Savepoints: []Summary{}}
	tasks, err := j.tasks(ctx)
	if err != nil {
		return listing, err
	}
	for _, task := range tasks {
		for i := range task.Checkpoints {
			listing.Checkpoints = append(listing.Checkpoints, summarize(task.Name, task.Owner, &task.Checkpoints[i]))
		}
	}
	folders, err := stores.Folders(ctx, j.Location, savepointPrefix)
	if err != nil {
		return listing, err
	}
	for _, folder := range folders {
		stored, err := j.Savepoints.Retained(ctx, folder)
		if err != nil {
			return listing, err
		}
		if len(stored) > 0 {
			summary := summarize("", "", &stored[len(stored)-1])
			summary.Name = strings.TrimPrefix(folder, savepointPrefix)
			listing.Savepoints = append(listing.Savepoints, summary)
		}
	}
	return listing, nil
}

// View is one checkpoint of each task, or a savepoint.
type View struct {
	Checkpoints []Content `json:"checkpoints"`
}

// Content is what a checkpoint holds.
type Content struct {
	Summary
	Positions []Position `json:"positions"`
	// Holdings lists the nodes that have keyed state or staged output.
	Holdings []Holding `json:"holdings"`
}

// Position is where a split is read on from.
type Position struct {
	Source string `json:"source"`
	Split  string `json:"split"`
	engine.ShownPosition
}

// Holding is the bytes that a node has in a checkpoint.
type Holding struct {
	Node   string `json:"node"`
	State  int64  `json:"state_bytes"`
	Staged int64  `json:"staged_bytes"`
}

// Show returns the checkpoint with an id, or for zero the latest of each task. The job may be running.
func (j *Editor) Show(ctx context.Context, id uint64) (view View, err error) {
	tasks, err := j.tasks(ctx)
	if err != nil {
		return view, err
	}
	for _, task := range tasks {
		for _, stored := range slices.Backward(task.Checkpoints) {
			if id == 0 || stored.ID == id {
				view.Checkpoints = append(view.Checkpoints, j.contentOf(summarize(task.Name, task.Owner, &stored), stored.Manifest))
				break
			}
		}
	}
	switch {
	case len(tasks) == 0:
		return view, fmt.Errorf("there is no checkpoint in %s; the job has not run yet", j.Store)
	case len(view.Checkpoints) == 0:
		return view, fmt.Errorf(`there is no checkpoint %d in %s; "streamctl checkpoint list" shows those that are retained`, id, j.Store)
	}
	return view, nil
}

// ShowSavepoint is Show for a savepoint.
func (j *Editor) ShowSavepoint(ctx context.Context, name string) (View, error) {
	stored, err := j.requireSavepoint(ctx, name)
	if err != nil {
		return View{}, err
	}
	summary := summarize("", "", stored)
	summary.Name = name
	return View{[]Content{j.contentOf(summary, stored.Manifest)}}, nil
}

func (j *Editor) contentOf(summary Summary, m *checkpoint.Manifest) Content {
	content := Content{summary, []Position{}, []Holding{}}
	if m == nil {
		return content
	}
	for _, id := range slices.Sorted(maps.Keys(m.Nodes)) {
		node := m.Nodes[id]
		if holding := holdingOf(id, node); holding.State+holding.Staged > 0 {
			content.Holdings = append(content.Holdings, holding)
		}
		// A cluster's relays, whose ids have a dot, are no concern of the user's.
		if !strings.HasPrefix(node.Type, "source ") || strings.Contains(id, ".") {
			continue
		}
		var source engine.Source
		if step := j.Runtime.Plan().Step(id); step != nil && step.Blank().Type == node.Type {
			source = step.Source
		}
		for _, split := range slices.SortedFunc(maps.Keys(node.Splits), compareSplits) {
			content.Positions = append(content.Positions, Position{id, split, describe(source, engine.Split{ID: split, Position: node.Splits[split]})})
		}
	}
	return content
}

func holdingOf(id string, node checkpoint.Node) Holding {
	sizeOf := func(part checkpoint.Node) int64 {
		return (&checkpoint.Manifest{Nodes: map[string]checkpoint.Node{id: part}}).Size()
	}
	return Holding{id, sizeOf(checkpoint.Node{Keyed: node.Keyed}), sizeOf(checkpoint.Node{Held: node.Held, Pending: node.Pending, Delayed: node.Delayed})}
}

// describe takes a nil source for one that is no longer in the pipeline.
func describe(source engine.Source, split engine.Split) engine.ShownPosition {
	switch {
	case split.Position == nil:
		return engine.ShownPosition{Text: "the start"}
	case source == nil:
		return engine.ShownPosition{Text: "unknown: the pipeline no longer has this source"}
	case source.Traits().Seeker == nil:
		return engine.ShownPosition{Text: fmt.Sprintf("%d bytes in the source's own format", len(split.Position))}
	}
	place, err := source.Traits().Seeker.Describe(split)
	if err != nil {
		return engine.ShownPosition{Text: "unknown: " + err.Error()}
	}
	return place
}

// compareSplits puts partition 10 after partition 9.
func compareSplits(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
