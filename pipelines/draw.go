package pipelines

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"streamctl/internal/dataflow"
)

var routeNames = map[dataflow.Route]string{
	dataflow.Chained: "chained",
	dataflow.Forward: "forward",
	dataflow.ByKey:   "exchange by key",
}

// Graph draws the compiled graph, with its subtasks and routes, in one of the
// formats "text", "mermaid" and "dot". It shows no node's settings.
func (p *Pipeline) Graph(format string) (string, error) {
	steps := dataflow.NewPlan(p.nodes, p.settings.Parallelism).Steps
	switch format {
	case "text":
		return drawText(steps), nil
	case "mermaid":
		return drawMermaid(steps), nil
	case "dot":
		return drawDOT(p.settings.Name, steps), nil
	default:
		return "", fmt.Errorf("unknown graph format %q; use text, mermaid or dot", format)
	}
}

func drawText(steps []*dataflow.Step) string {
	rows := [][]string{{"NODE", "ROLE", "TYPE", "SUBTASKS", "INPUTS"}}
	for _, step := range steps {
		inputs := []string{"-"}
		for i, e := range step.Edges {
			inputs = append(inputs[:i], fmt.Sprintf("%s (%s)", origin{e.From, e.Errors}, routeNames[e.Route]))
		}
		rows = append(rows, []string{step.ID, step.Role(), step.Type, strconv.Itoa(step.Subtasks), strings.Join(inputs, ", ")})
	}
	return columns(rows)
}

func drawMermaid(steps []*dataflow.Step) string {
	lines := []string{"flowchart LR"}
	// Steps go by number, because an id may be one of Mermaid's keywords.
	numbers := map[*dataflow.Step]int{}
	for i, step := range steps {
		numbers[step] = i
		lines = append(lines, fmt.Sprintf(`  n%d["%s<br>%s"]`, i, step.ID, caption(step)))
		for _, e := range step.Edges {
			link := "-->"
			if e.Errors {
				link = "-.->"
			}
			lines = append(lines, fmt.Sprintf("  n%d %s|%s| n%d", numbers[e.From], link, edgeLabel(e), i))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func drawDOT(name string, steps []*dataflow.Step) string {
	lines := []string{fmt.Sprintf("digraph %q {", name), "  rankdir=LR;", "  node [shape=box];"}
	for _, step := range steps {
		lines = append(lines, fmt.Sprintf("  %q [label=%q];", step.ID, step.ID+"\n"+caption(step)))
		for _, e := range step.Edges {
			style := ""
			if e.Errors {
				style = ", style=dashed"
			}
			lines = append(lines, fmt.Sprintf("  %q -> %q [label=%q%s];", e.From.ID, step.ID, edgeLabel(e), style))
		}
	}
	return strings.Join(lines, "\n") + "\n}\n"
}

func caption(step *dataflow.Step) string {
	if step.Subtasks == 1 {
		return step.Type + " " + step.Role()
	}
	return fmt.Sprintf("%s %s, %d subtasks", step.Type, step.Role(), step.Subtasks)
}

func edgeLabel(e dataflow.Edge) string {
	if e.Errors {
		return "errors, " + routeNames[e.Route]
	}
	return routeNames[e.Route]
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
