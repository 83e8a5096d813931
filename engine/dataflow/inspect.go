package dataflow

import (
	"streamctl/checkpoint"
	"streamctl/engine"
)

// Plan returns what the job runs.
func (j *Job) Plan() *Plan { return j.plan }

// TaskOf returns the task with which to ask a node something while the job does not run. It owns nothing.
func (j *Job) TaskOf(step *Step, lineage string) engine.Task {
	task := j.task(step)
	task.Lineage = lineage
	return task
}

// Blank returns what a checkpoint holds of a node that has done nothing yet.
func (s *Step) Blank() checkpoint.Node {
	node := checkpoint.Node{Type: s.storedType()}
	if s.Sink != nil {
		traits := s.Sink.Traits()
		node.Target, node.Guarantee = traits.Target, string(traits.Guarantee)
		for _, source := range s.Sources() {
			node.Sources = append(node.Sources, source.ID)
		}
	}
	return node
}
