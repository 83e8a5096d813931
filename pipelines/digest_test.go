package pipelines

import (
	"log/slog"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/dataflow"
)

func TestFeedAndAudience(t *testing.T) {
	const original = `
sources:
  in: {type: mongodb, uri: "mongodb://u:hunter2@eu/", include: [shop.*]}
operators:
  some: {type: filter, inputs: [in], where: value.n > 1}
sinks:
  out: {type: synxdb, inputs: [some], url: "postgres://u:hunter2@db/shop", table: t}
`
	type digests struct {
		engine.Feed
		audience string
	}
	digestsOf := func(path, text string) digests {
		p, err := Loader{}.Parse(path, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		plan := p.plan()
		job := dataflow.NewJob(plan, dataflow.Options{Log: slog.New(slog.DiscardHandler)})
		return digests{job.TaskOf(plan.Steps[len(plan.Steps)-1], "").Feed, job.TaskOf(plan.Steps[0], "").Audience}
	}
	before := digestsOf("a/job.yaml", original)
	// Targets and consumer groups hold these, so other values would make a job a stranger to its own positions.
	if stored := (digests{engine.Feed{Sources: "61a5a01c827632ac", Operators: "f4c3e592aa6a602f"}, "e9210bb72797db90"}); before != stored {
		t.Errorf("got %+v, want %+v", before, stored)
	}
	for name, c := range map[string]struct {
		edits                        []string
		sources, operators, audience bool
	}{
		"other ids":        {edits: []string{"some", "few", "in:", "shop:", "[in]", "[shop]", "out:", "db:"}},
		"another password": {edits: []string{"hunter2", "hunter3"}},
		"a tuned sink":     {edits: []string{"table: t", "timeout: 1m, table: t"}},
		"other spacing":    {edits: []string{"n > 1", "n>1"}},
		"a throttle":       {edits: []string{"sinks:", "  slow: {type: throttle, inputs: [some], rate: 5}\nsinks:", "[some]", "[slow]"}},
		"another cluster":  {edits: []string{"@eu", "@us"}, sources: true},
		"another filter":   {edits: []string{"> 1", "> 2"}, operators: true, audience: true},
		"another table":    {edits: []string{"table: t", "table: u"}, audience: true},
		"another database": {edits: []string{"db/shop", "db/copy"}, audience: true},
	} {
		after := digestsOf("b/renamed.yaml", strings.NewReplacer(c.edits...).Replace(original))
		if (after.Sources != before.Sources) != c.sources || (after.Operators != before.Operators) != c.operators || (after.audience != before.audience) != c.audience {
			t.Errorf("%s: got %+v after %+v", name, after, before)
		}
	}
}
