package verify

import (
	"fmt"
	"strconv"
	"strings"
)

// tally counts what became of one sink's rows.
type tally struct {
	compared, rejected, moving int64
	wrong                      map[verdict]int64
	// Of the wrong ones, overtaken were changed in the source before they could be repaired.
	repaired, overtaken int64
}

func (t *tally) differing() int64 {
	n := -t.repaired - t.overtaken
	for _, count := range t.wrong {
		n += count
	}
	return n
}

func (t *tally) String() string {
	parts := []string{fmt.Sprintf("%d compared", t.compared)}
	add := func(n int64, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, what))
		}
	}
	if len(t.wrong) == 0 {
		parts = append(parts, "none differs")
	}
	for _, v := range []verdict{missing, stale, leftOver, refused} {
		add(t.wrong[v], string(v))
	}
	add(t.repaired, "repaired")
	add(t.overtaken, "left to the job")
	add(t.moving, "changed meanwhile and not judged")
	add(t.rejected, "rejected by operators")
	return strings.Join(parts, ", ")
}

func (c *check) report(wrong []*finding) error {
	var lines []byte
	for _, f := range wrong {
		if c.tally.wrong == nil {
			c.tally.wrong = map[verdict]int64{}
		}
		c.tally.wrong[f.verdict]++
		lines = fmt.Appendf(lines, "%-9s  %s  %s  %s", f.verdict, c.flow.Sink.ID, legible(f.Place), legible(f.Key))
		switch {
		case f.verdict == refused:
			lines = fmt.Appendf(lines, "  %s", oneLine(f.Failure))
		case f.Failure != nil:
			lines = fmt.Appendf(lines, "  not repaired: %s", oneLine(f.Failure))
		case f.Obsolete:
			c.tally.overtaken++
			lines = append(lines, "  left to the job, since it has changed"...)
		case c.Repair:
			c.tally.repaired++
			lines = append(lines, "  repaired"...)
		}
		lines = append(lines, '\n')
	}
	if len(lines) == 0 {
		return nil
	}
	_, err := c.Report.Write(lines)
	return err
}

// legible quotes text that would break its line or column, or act on a terminal.
func legible(text string) string {
	if text == "" || text[0] == '"' || strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r == '\uFFFD' || !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// oneLine is for errors, which may quote a record.
func oneLine(err error) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, err.Error())
}
