package pipelines

import (
	"streamctl/checkpoint/recipe"
	"streamctl/engine/config"
	"streamctl/engine/dataflow"
	"streamctl/operators/filter"
)

// withRecipes gives the compiled nodes of a sound graph their meanings and recipes.
func (g *graph) withRecipes(nodes []dataflow.Node) []dataflow.Node {
	described := map[string]*recipe.Node{}
	for _, step := range dataflow.NewPlan(nodes, 1).Steps {
		n := &recipe.Node{Passes: true}
		if !step.Added {
			n = g.byID[step.ID].ingredient()
		}
		for _, input := range step.Inputs {
			if !input.Errors {
				n.Inputs = append(n.Inputs, described[input.Node])
			}
		}
		described[step.ID] = n
	}
	for i := range nodes {
		node, n := &nodes[i], described[nodes[i].ID]
		if node.Operator != nil && !n.Passes {
			node.Meaning = n.Meaning()
		}
		if node.Sink != nil || node.Operator != nil && node.Operator.Traits().Stateful {
			node.Recipe = recipe.Of(n)
		}
	}
	return nodes
}

// ingredient returns what of a node bears on rows, without its inputs.
func (n *node) ingredient() *recipe.Node {
	configured := map[role]any{roleSource: n.Source, roleOperator: n.Operator, roleSink: n.Sink}[n.role]
	settings := config.Given(n.entry, configured)
	shaper, knows := configured.(recipe.Shaper)
	if knows {
		settings = shaper.RowSettings(settings)
	} else if n.role != roleOperator {
		settings = nil
	}
	described := &recipe.Node{Step: recipe.Step{ID: n.ID, Type: n.Type, Settings: recipe.SettingsOf(settings)}, Source: n.role == roleSource}
	if n.role == roleOperator {
		described.Passes, described.Filters = knows && len(settings) == 0, n.Type == filter.Operator.Name
	}
	if selector, selects := configured.(recipe.Selector); selects {
		described.Selection = new(selector.Selection())
	}
	if keyed, names := configured.(recipe.Keyed); names {
		described.Key = keyed.RowKey()
	}
	return described
}
