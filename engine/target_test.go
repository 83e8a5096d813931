package engine

import "testing"

func TestKinship(t *testing.T) {
	feed := Feed{Sources: "topic", Operators: "filter"}
	edited := Feed{Sources: "topic", Operators: "other filter"}
	for name, c := range map[string]struct {
		found Stamp
		want  Kinship
	}{
		"the same job, since edited and renamed": {Stamp{"old", "out", "ours", edited}, Own},
		"another sink of the job":                {Stamp{"job", "copy", "ours", feed}, Stranger},
		"a lost store":                           {Stamp{"job", "out", "lost", feed}, Twin},
		"a renamed file":                         {Stamp{"old", "table", "lost", feed}, Twin},
		"a job of the same name":                 {Stamp{"job", "out", "theirs", edited}, Namesake},
		"a job of another name":                  {Stamp{"other", "out", "theirs", edited}, Stranger},
	} {
		task := Task{Pipeline: "job", Node: "out", Lineage: "ours", Feed: feed}
		if got := task.Kinship(c.found); got != c.want {
			t.Errorf("%s: kinship %d, want %d", name, got, c.want)
		}
		task.Resumed = true
		if got := task.Kinship(c.found); (got == Own) != (c.want != Stranger) {
			t.Errorf("%s: kinship %d after a reset", name, got)
		}
	}
	piped := Task{Pipeline: "job", Node: "out", Lineage: "ours", Feed: Feed{Operators: "filter"}}
	if got := piped.Kinship(Stamp{"other", "out", "theirs", piped.Feed}); got != Stranger {
		t.Errorf("two readers of standard input have kinship %d", got)
	}
}
