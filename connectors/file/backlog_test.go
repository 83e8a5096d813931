package file

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"testing"

	"streamctl/engine"
)

func TestPathIsReportedOnlyOnceItIsReadToItsEnd(t *testing.T) {
	for _, c := range []struct{ follow, once bool }{{false, false}, {true, false}, {true, true}} {
		config, end := fmt.Sprintf("{paths: '*.log', follow: %t}", c.follow), engine.Finished
		if c.follow {
			end = engine.CaughtUp
		}
		j := newSourceJob(t, config)
		j.task.Timed, j.task.Once = true, c.once
		put(t, "a.log", "1\n")
		put(t, "b.log", "2\n")
		must(t, j.open())
		var out engine.Output
		for want := (map[string]engine.Backlog{"a.log": end, "b.log": end}); !maps.Equal(out.Backlogs, want); {
			err := j.reader.Poll(t.Context(), &out)
			if len(out.Backlogs) > len(out.Records) || errors.Is(err, io.EOF) && !maps.Equal(out.Backlogs, want) {
				t.Fatalf("%s: got %v after %d records", config, out.Backlogs, len(out.Records))
			}
			if !errors.Is(err, io.EOF) {
				must(t, err)
			}
		}
		j.stop()
	}
}
