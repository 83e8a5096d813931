//go:build unix

package file

import (
	"os"
	"slices"
	"strings"
	"testing"

	"streamctl/engine"
)

func following(t *testing.T, content string, want ...string) *sourceJob {
	j := newSourceJob(t, "paths: app.log\nfollow: true")
	put(t, "app.log", content)
	must(t, j.open())
	j.await(want...)
	j.wantQuiet()
	return j
}

func TestFollowWaitsForWholeLines(t *testing.T) {
	j := following(t, "a\nb", "1 a")
	appendTo(t, "app.log", "c\nd")
	j.await("2 bc")
	j.stop()

	j.task.Once = true
	j.wantRun()
	j.wantWarning("incomplete record")
	appendTo(t, "app.log", "e\n")
	j.wantRun("3 de")
	j.wantWarning("")
}

func TestFollowTakesNewFilesInTurn(t *testing.T) {
	j := newSourceJob(t, "paths: 'logs/*'\nfollow: true")
	must(t, j.open())
	defer j.stop()
	j.wantQuiet()

	chunk := strings.Repeat(strings.Repeat("x", 1023)+"\n", chunkSize/1024)
	put(t, "logs/fast", chunk)
	put(t, "logs/slow", "a\n")
	must(t, j.reader.Add(t.Context(), []engine.Split{{ID: "logs/fast"}, {ID: "logs/slow"}}))
	var out engine.Output
	for range 5 {
		must(t, j.reader.Poll(t.Context(), &out))
		appendTo(t, "logs/fast", chunk)
	}
	if !slices.ContainsFunc(out.Records, func(r engine.Record) bool { return r.Origin.Topic == "slow" }) {
		t.Error("a file that keeps growing kept the other from being read")
	}
}

func TestRotation(t *testing.T) {
	rotations := map[string]func(t *testing.T){
		"rename": func(t *testing.T) { must(t, os.Rename("app.log", "app.log.1")) },
		"copy and truncate": func(t *testing.T) {
			put(t, "app-2030.log", contentOf(t, "app.log"))
			must(t, os.Truncate("app.log", 0))
		},
	}
	for name, rotate := range rotations {
		for _, when := range []string{"running", "stopped"} {
			t.Run(name+" while "+when, func(t *testing.T) {
				j := following(t, "a\n", "1 a")
				put(t, "app.log.2", "older\n")
				appendTo(t, "app.log", "b\nc")
				rotate(t)
				put(t, "app.log", "longer than the old one\n")
				if when == "stopped" {
					j.stop()
					must(t, j.open())
				}
				j.await("2 b", "3 c", "1/1 longer than the old one")
				j.stop()
				j.task.Once = true
				j.wantRun()
			})
		}
	}
}

func TestWriterMayKeepUsingTheRenamedFile(t *testing.T) {
	j := following(t, "")
	defer j.stop()
	must(t, os.Rename("app.log", "app.log.1"))
	j.wantQuiet()
	put(t, "app.log", "")
	j.wantQuiet()
	appendTo(t, "app.log.1", "late\n")
	j.await("1 late")
	appendTo(t, "app.log", "late\n")
	j.await("1/1 late")
}

func TestReplacedFileWithNoTraceOfTheOldOneIsReported(t *testing.T) {
	j := following(t, "a\n", "1 a")
	defer j.stop()
	put(t, "app.log", "new\n")
	j.await("1/1 new")
	j.wantWarning("the old one is not in its folder")

	must(t, os.Remove("app.log"))
	j.wantQuiet()
	put(t, "app.log", "new\n")
	j.await("1/2 new")
}
