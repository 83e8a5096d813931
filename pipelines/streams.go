package pipelines

import (
	"slices"
	"strings"

	"streamctl/engine"
	"streamctl/engine/dataflow"
	"streamctl/engine/rows"
)

// keeperSuffix makes the id of the node that keeps another's rows. No id in a pipeline file has a dot.
const keeperSuffix = ".rows"

// flow is what an output carries.
type flow struct {
	stream engine.Stream
	shape  engine.Shape
	// key lists the fields that the key of every change is known to have.
	key []string
}

// lacks reports whether a reader needs a keeper, and can be given one.
func (f flow) lacks(takes engine.Stream, fields []string) bool {
	inKey := fields != nil && !slices.ContainsFunc(fields, func(name string) bool { return !slices.Contains(f.key, name) })
	return takes != engine.AnyStream && f.stream > takes && !inKey && f.stream != engine.UnkeyedRows && f.shape != engine.Bytes
}

// supply returns the nodes with a keeper of rows behind each output that tells less than one of its readers takes.
// The nodes must form a valid graph.
func supply(nodes []dataflow.Node) []dataflow.Node {
	flows, keepers := map[string]flow{}, map[string]*rows.Operator{}
	inputs := map[string][]dataflow.Input{}
	for _, step := range dataflow.NewPlan(nodes, 1).Steps {
		takes, fields := demandOf(step)
		var joined flow
		for i, input := range step.Inputs {
			in := flows[input.Node]
			if input.Errors {
				in = flow{stream: engine.Events, shape: engine.Structured}
			}
			// A partial row can follow its key only while both halves of the move are together, and an operator may part them.
			if in.lacks(takes, fields) || in.stream == engine.PartialRows && step.Operator != nil && in.shape != engine.Bytes {
				keepers[input.Node] = widen(keepers[input.Node], in.stream, fields)
				input.Node += keeperSuffix
				if fields == nil || in.stream > engine.Upserts {
					in.stream = engine.Changes
				}
			}
			inputs[step.ID] = append(inputs[step.ID], input)
			if i > 0 && !slices.Equal(in.key, joined.key) {
				in.key = nil
			}
			joined = flow{max(joined.stream, in.stream), max(joined.shape, in.shape), in.key}
		}
		flows[step.ID] = flowOut(step, joined)
	}
	var supplied []dataflow.Node
	for _, node := range nodes {
		node.Inputs = inputs[node.ID]
		supplied = append(supplied, node)
		if keeper := keepers[node.ID]; keeper != nil {
			supplied = append(supplied, dataflow.Node{
				ID: node.ID + keeperSuffix, Type: rows.OperatorType, Inputs: []dataflow.Input{{Node: node.ID}}, Operator: keeper, Added: true,
			})
		}
	}
	return supplied
}

// demandOf returns the weakest stream that a step takes, and the fields of the row before if it needs only those.
func demandOf(step *dataflow.Step) (takes engine.Stream, fields []string) {
	switch {
	case step.Sink != nil:
		return step.Sink.Traits().Takes, nil
	case step.Operator != nil:
		traits := step.Operator.Traits()
		return traits.Takes, traits.FieldsBefore
	default:
		return engine.AnyStream, nil
	}
}

// widen makes the keeper of a stream, which may be nil, serve one more reader.
func widen(keeper *rows.Operator, stream engine.Stream, fields []string) *rows.Operator {
	switch {
	case keeper == nil:
		keeper = &rows.Operator{Fields: fields, Whole: stream > engine.Upserts, Alone: stream == engine.PartialRows}
	case keeper.Fields != nil:
		keeper.Fields = slices.Compact(slices.Sorted(slices.Values(slices.Concat(keeper.Fields, fields))))
	}
	if fields == nil {
		keeper.Fields, keeper.Whole = nil, true
	}
	return keeper
}

// flowOut returns what a step emits, given the weakest of its inputs.
func flowOut(step *dataflow.Step, in flow) flow {
	if step.Source != nil {
		traits := step.Source.Traits()
		return flow{max(traits.Gives, engine.Events), traits.Emits, traits.Key}
	}
	if step.Operator == nil {
		return flow{}
	}
	traits, out := step.Operator.Traits(), in
	if traits.Emits != engine.AnyShape {
		out.shape = traits.Emits
	}
	if traits.Rekeys {
		out.key = traits.FieldsBefore
	} else if !traits.KeepsFields {
		out.key = nil
	}
	switch {
	case traits.Gives == engine.Changes && (in.stream == engine.Events || in.stream == engine.UnkeyedRows):
		// Keeping rows does nothing for these.
	case traits.Gives != engine.AnyStream:
		out.stream = traits.Gives
	case in.stream == engine.UnkeyedRows && traits.Rekeys:
		out.stream = engine.PartialRows
	case in.stream == engine.Changes && (!traits.KeepsFields || traits.Selects):
		out.stream = engine.Upserts
	}
	return out
}

// Stores describes, for people, which nodes keep state that grows with the data, after a blank line. It is empty if none does.
func (p Admin) Stores() string {
	table := [][]string{{"NODE", "STORES"}}
	plan := p.plan()
	for _, step := range plan.Steps {
		switch {
		case step.Added:
			var readers []string
			for _, reader := range plan.Steps {
				if slices.Contains(reader.Inputs, dataflow.Input{Node: step.ID}) {
					readers = append(readers, reader.ID)
				}
			}
			table = append(table, []string{step.ID, step.Operator.Traits().Stores + " (added for " + strings.Join(readers, ", ") + ")"})
		case step.Operator != nil && step.Operator.Traits().Stores != "":
			table = append(table, []string{step.ID, step.Operator.Traits().Stores})
		case step.Sink != nil && step.Sink.Traits().Upserts && followsNewKeys(plan, step):
			table = append(table, []string{step.ID, "every row that has a new key, if the target replaces rows by key"})
		}
	}
	if len(table) == 1 {
		return ""
	}
	return "\n" + columns(table)
}

// followsNewKeys reports whether changes reach a sink under keys that an operator gave them.
func followsNewKeys(plan *dataflow.Plan, sink *dataflow.Step) bool {
	return slices.ContainsFunc(plan.Steps, func(step *dataflow.Step) bool {
		keeps := step.Operator != nil && step.Operator.Traits().Stores != ""
		return keeps && slices.ContainsFunc(plan.Downstream(step), func(next *dataflow.Step) bool {
			return next.Operator != nil && next.Operator.Traits().Rekeys && slices.Contains(plan.Downstream(next), sink)
		})
	})
}
