package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/dataflow"
	"streamctl/engine/value"
)

// sides appends the number of a record's input to its text, and drops the truncates of one input.
type sides struct{ drops int }

func (sides) Traits() engine.OperatorTraits {
	return engine.OperatorTraits{Keyed: true, Stateful: true, InputsApart: true}
}
func (s sides) Open(context.Context, engine.Task, engine.State) (engine.Processor, error) {
	return s, nil
}
func (sides) Flush(*engine.Output) error { return nil }

func (s sides) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		if r := &batch[i]; !r.Op.IsFence() || out.Input != s.drops {
			out.Emit(r).Value = value.Raw(fmt.Sprint(r.Value.Payload(), "/", out.Input))
		}
	}
	return nil
}

func (s *site) texts() (texts []string) {
	for _, line := range s.lines() {
		_, text, _ := strings.Cut(line, `"value":"`)
		texts = append(texts, strings.Split(text, `"`)[0])
	}
	return texts
}

// rejoining has the source's records reach "both" directly and through a stage, and the sink through either.
func (s *site) rejoining(slots int) Definition {
	d := s.definition(slots, true)
	d.Nodes[3].Inputs = inputs("both", "mute")
	d.Nodes = append(d.Nodes,
		dataflow.Node{ID: "both", Type: "step", Operator: sides{drops: 0}, Inputs: inputs("count", "by_text")},
		dataflow.Node{ID: "mute", Type: "step", Operator: sides{drops: 0}, Inputs: inputs("by_text")})
	return d
}

func TestBranchesThatRejoinSpreadLikeAnyOthers(t *testing.T) {
	s := newSite(t)
	s.produce(0, "a", "b", "a", "truncate", "a", "c")
	w := s.start(s.rejoining(3))
	must(t, <-w.done)
	texts := s.texts()
	at := max(slices.Index(texts, "truncate/1"), 0)
	slices.Sort(texts[:at])
	slices.Sort(texts[at+1:])
	want := "a 1/0,a 2/0,a/0,a/0,a/1,a/1,b 1/0,b/0,b/1,truncate/1,a 1/0,a/0,a/1,c 1/0,c/0,c/1"
	if got := strings.Join(texts, ","); got != want {
		t.Errorf("got  %s,\nwant %s", got, want)
	}
	definition := s.rejoining(3)
	if tasks, err := definition.Inspect(t.Context()); err != nil || len(tasks) != 3+3+3+1 {
		t.Errorf("got %d tasks, and %v", len(tasks), err)
	}
}

func TestRejoiningJobThatWasOneTaskIsDrainedFirst(t *testing.T) {
	session := &session{Definition: &Definition{Nodes: graph("kafka rekey merge table<kafka,merge"), Parallelism: 1}}
	d, err := session.deploy(&deployment{Slots: 4, Shape: "stage 1 in 1 slots"})
	if must(t, err); !d.outdated || len(d.layout.tasks()) != 1 {
		t.Errorf("got %s", d.layout.shape())
	}
}
