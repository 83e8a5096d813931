package commands

import (
	"io"
	"strings"
	"testing"
	"time"

	"streamctl/engine/dataflow"
)

func TestStatusLine(t *testing.T) {
	start := time.Unix(1000, 0)
	var line statusLine
	for _, step := range []struct {
		second int
		status dataflow.Status
		want   string
	}{
		{0, dataflow.Status{}, "starting"},
		{1, dataflow.Status{CheckpointID: 1, CopyTotal: 9000}, "copy 0% of 9,000 | 0/s | checkpoint 1, 1s ago | 0 read"},
		{3, dataflow.Status{CheckpointID: 1, Read: 9100, CopyDone: 9100, CopyTotal: 9000}, "copy 99% of 9,000 | 4,550/s | checkpoint 1, 3s ago | 9,100 read"},
		{5, dataflow.Status{CheckpointID: 2, Read: 9120, Rejected: 3, HasLag: true, Lag: 1234 * time.Millisecond}, "10/s | 3 rejected | lag 1.2s | checkpoint 2, 5s ago | 9,120 read"},
	} {
		step.status.CheckpointTime = start
		if got := line.next(step.status, start.Add(time.Duration(step.second)*time.Second)); got != step.want {
			t.Errorf("got  %q\nwant %q", got, step.want)
		}
	}
}

func TestStatusStaysBelowOutput(t *testing.T) {
	var screen strings.Builder
	c := &console{terminal: &screen, width: func() int { return 7 }, active: true}
	write := func(text string) {
		if _, err := io.WriteString(c.stderr(), text); err != nil {
			t.Fatal(err)
		}
	}
	c.setStatus("status that is too long")
	write("half ")
	c.setStatus("later")
	write("a line\n")
	c.endStatus()
	c.setStatus("too late")
	write("end\n")
	const want = "<erase>status<erase>half a line\n<erase>later<erase>end\n"
	if got := strings.ReplaceAll(screen.String(), eraseLine, "<erase>"); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
