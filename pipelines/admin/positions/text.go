package positions

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"streamctl/engine"
)

// table lines rows up under a header. It is empty without rows.
func table(header string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{strings.Fields(header)}, rows...) {
		for i, cell := range row {
			// A file's name or a constraint's value may hold anything.
			if strings.ContainsFunc(cell, unicode.IsControl) {
				row[i] = strconv.Quote(cell)
			}
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // A strings.Builder never fails.
	}
	_ = w.Flush()
	return trailingSpace.ReplaceAllString(out.String(), "\n")
}

var trailingSpace = regexp.MustCompile(` +\n`)

// partsOf cuts a position such as MongoDB's, which has a part for each shard and each copy.
func partsOf(position string) []string { return strings.Split(position, "; ") }

// stacked returns the rows that show cells of several lines side by side.
func stacked(cells ...[]string) (rows [][]string) {
	for column, lines := range cells {
		for i, line := range lines {
			if i == len(rows) {
				rows = append(rows, make([]string, len(cells)))
			}
			rows[i][column] = line
		}
	}
	return rows
}

// paragraphs joins the texts that are not empty with blank lines.
func paragraphs(texts ...string) (joined string) {
	for _, text := range texts {
		if joined != "" && text != "" {
			joined += "\n"
		}
		joined += text
	}
	return joined
}

func (s *Summary) cells() []string {
	if s.Time.IsZero() {
		return []string{strconv.FormatUint(s.ID, 10), "-", string(s.State), "-"}
	}
	return []string{strconv.FormatUint(s.ID, 10), s.Time.Format(time.RFC3339), string(s.State), strconv.FormatInt(s.Bytes, 10)}
}

func (l Listing) String() string {
	var checkpoints, savepoints [][]string
	for _, s := range l.Checkpoints {
		checkpoints = append(checkpoints, append([]string{s.Task, cmp.Or(s.Owner, "-")}, s.cells()...))
	}
	for _, s := range l.Savepoints {
		savepoints = append(savepoints, append([]string{s.Name}, s.cells()...))
	}
	return paragraphs(
		cmp.Or(table("TASK OWNER CHECKPOINT TIME STATE BYTES", checkpoints), "There is no checkpoint in "+l.Store+".\n"),
		table("SAVEPOINT CHECKPOINT TIME STATE BYTES", savepoints))
}

func (v View) String() string {
	var texts []string
	for _, c := range v.Checkpoints {
		title := fmt.Sprintf("Checkpoint %d of task %s", c.ID, c.Task)
		if c.Name != "" {
			title = fmt.Sprintf("Savepoint %s of checkpoint %d", c.Name, c.ID)
		}
		if c.Owner != "" {
			title += ", owned by " + c.Owner
		}
		if !c.Time.IsZero() {
			title += ", " + c.Time.Format(time.RFC3339)
		}
		var positions, holdings [][]string
		for _, p := range c.Positions {
			positions = append(positions, stacked([]string{p.Source}, []string{p.Split}, partsOf(p.Text))...)
		}
		for _, h := range c.Holdings {
			holdings = append(holdings, []string{h.Node, strconv.FormatInt(h.State, 10), strconv.FormatInt(h.Staged, 10)})
		}
		texts = append(texts, title+": "+cmp.Or(c.Damage, string(c.State))+"\n",
			table("SOURCE SPLIT POSITION", positions), table("NODE STATE_BYTES STAGED_BYTES", holdings))
	}
	return paragraphs(texts...)
}

var verbs = map[engine.Direction]string{engine.Rewinds: "rewinds", engine.Skips: "skips", engine.Jumps: "may repeat or skip"}

func (p Preview) String() string {
	var moves [][]string
	for _, m := range p.Moves {
		effect := verbs[m.Direction]
		switch {
		case m.Count == 1:
			effect += " 1 " + strings.TrimSuffix(m.Unit, "s")
		case m.Count >= 60 && m.Unit == "seconds":
			effect += " " + (time.Duration(m.Count) * time.Second).String()
		case m.Count > 0:
			effect += fmt.Sprintf(" %d %s", m.Count, m.Unit)
		}
		moves = append(moves, stacked([]string{m.Source}, []string{m.Split}, partsOf(m.From.Text), partsOf(m.To.Text), []string{effect})...)
	}
	var effects strings.Builder
	for _, e := range p.Effects {
		effects.WriteString("- " + e.Node + " " + e.Text + ".\n")
	}
	var outcome string
	switch {
	case p.Applied && p.Undoable:
		outcome = fmt.Sprintf("Stored as checkpoint %d. \"streamctl checkpoint undo\" takes it back.\n", p.Checkpoint)
	case p.Applied:
		outcome = fmt.Sprintf("Stored as checkpoint %d.\n", p.Checkpoint)
	case len(p.Moves)+len(p.Effects) == 0:
		outcome = "No position moves, so nothing was changed.\n"
	case p.Undoable:
		outcome = "Nothing was changed. Add --yes to do this.\n"
	default:
		outcome = "Nothing was changed. Add --yes to do this, which cannot be undone.\n"
	}
	return paragraphs(table("SOURCE SPLIT FROM TO EFFECT", moves), effects.String(), outcome)
}
