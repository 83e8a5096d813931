package pipelines

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"streamctl/engine/cluster"
	"streamctl/engine/dataflow"
)

var routeNames = map[dataflow.Route]string{
	dataflow.Chained: "chained",
	dataflow.Forward: "forward",
	dataflow.ByKey:   "exchange by key",
}

// Graph draws the compiled graph, with its subtasks and routes, in one of the
// formats "text", "mermaid" and "dot". It shows no node's settings.
func (p Admin) Graph(format string) (string, error) {
	plan := p.plan()
	d := drawing{plan.Steps, p.layout(plan)}
	switch format {
	case "text":
		return d.text() + p.Stores() + p.Stages(), nil
	case "mermaid":
		return d.mermaid(), nil
	case "dot":
		return d.dot(p.settings.Name), nil
	default:
		return "", fmt.Errorf("unknown graph format %q; use text, mermaid or dot", format)
	}
}

// drawing is a plan's steps, with their stages if a cluster runs them.
type drawing struct {
	steps  []*dataflow.Step
	layout *cluster.Layout
}

func (d drawing) stages() []*cluster.Stage {
	if d.layout == nil {
		return nil
	}
	return d.layout.Stages
}

// subtasks counts those of all slots.
func (d drawing) subtasks(step *dataflow.Step) int {
	if d.layout != nil && d.layout.StageOf(step).Slots > 1 {
		return d.layout.StageOf(step).Slots
	}
	return step.Subtasks
}

func (d drawing) route(e dataflow.Edge, to *dataflow.Step) string {
	switch {
	case d.layout == nil:
	case d.layout.StageOf(e.From) != d.layout.StageOf(to):
		return "through Kafka"
	case d.layout.StageOf(to).Slots > 1:
		return "within the slot"
	}
	return routeNames[e.Route]
}

func stageCaption(stage *cluster.Stage) string {
	if stage.Slots == 1 {
		return fmt.Sprintf("stage %d, one slot", stage.Number)
	}
	return fmt.Sprintf("stage %d, %d slots", stage.Number, stage.Slots)
}

func (d drawing) text() string {
	rows := [][]string{{"NODE", "ROLE", "TYPE", "SUBTASKS", "INPUTS"}}
	for _, step := range d.steps {
		inputs := []string{"-"}
		for i, e := range step.Edges {
			inputs = append(inputs[:i], fmt.Sprintf("%s (%s)", origin{e.From, e.Errors}, d.route(e, step)))
		}
		rows = append(rows, []string{step.ID, step.Role(), step.Type, strconv.Itoa(d.subtasks(step)), strings.Join(inputs, ", ")})
	}
	return columns(rows)
}

func (d drawing) mermaid() string {
	lines := []string{"flowchart LR"}
	// Steps go by number, because an id may be one of Mermaid's keywords.
	numbers := map[*dataflow.Step]int{}
	for i, step := range d.steps {
		numbers[step] = i
		lines = append(lines, fmt.Sprintf(`  n%d["%s<br>%s"]`, i, step.ID, d.caption(step)))
		for _, e := range step.Edges {
			link := "-->"
			if e.Errors {
				link = "-.->"
			}
			lines = append(lines, fmt.Sprintf("  n%d %s|%s| n%d", numbers[e.From], link, d.edgeLabel(e, step), i))
		}
	}
	for _, stage := range d.stages() {
		lines = append(lines, fmt.Sprintf(`  subgraph s%d["%s"]`, stage.Number, stageCaption(stage)))
		for _, step := range stage.Steps {
			lines = append(lines, fmt.Sprintf("    n%d", numbers[step]))
		}
		lines = append(lines, "  end")
	}
	return strings.Join(lines, "\n") + "\n"
}

func (d drawing) dot(name string) string {
	lines := []string{fmt.Sprintf("digraph %q {", name), "  rankdir=LR;", "  node [shape=box];"}
	for _, step := range d.steps {
		lines = append(lines, fmt.Sprintf("  %q [label=%q];", step.ID, step.ID+"\n"+d.caption(step)))
		for _, e := range step.Edges {
			style := ""
			if e.Errors {
				style = ", style=dashed"
			}
			lines = append(lines, fmt.Sprintf("  %q -> %q [label=%q%s];", e.From.ID, step.ID, d.edgeLabel(e, step), style))
		}
	}
	for _, stage := range d.stages() {
		lines = append(lines, fmt.Sprintf("  subgraph cluster_%d {", stage.Number), fmt.Sprintf("    label=%q;", stageCaption(stage)))
		for _, step := range stage.Steps {
			lines = append(lines, fmt.Sprintf("    %q;", step.ID))
		}
		lines = append(lines, "  }")
	}
	return strings.Join(lines, "\n") + "\n}\n"
}

func (d drawing) caption(step *dataflow.Step) string {
	if d.subtasks(step) == 1 {
		return step.Type + " " + step.Role()
	}
	return fmt.Sprintf("%s %s, %d subtasks", step.Type, step.Role(), d.subtasks(step))
}

func (d drawing) edgeLabel(e dataflow.Edge, to *dataflow.Step) string {
	if e.Errors {
		return "errors, " + d.route(e, to)
	}
	return d.route(e, to)
}

// columns lines up the cells of rows.
func columns(rows [][]string) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // A strings.Builder never fails.
	}
	_ = table.Flush()
	return out.String()
}
