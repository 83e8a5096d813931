//go:build unix

package file

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"streamctl/engine"
)

func following(t *testing.T, content string, want ...string) *sourceJob {
	j := newSourceJob(t, "paths: app.log\nfollow: true")
	put(t, "app.log.7", "from before the job\n")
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

// stopped returns a job that has followed app.log to its first line, and that reads what exists at each run.
func stopped(t *testing.T) *sourceJob {
	j := following(t, "a\n", "1 a")
	j.stop()
	j.task.Once = true
	return j
}

// rotateTo adds a line to app.log, renames it and makes it anew. Each call dates the file later.
func rotateTo(t *testing.T, name, line string) {
	appendTo(t, "app.log", line+"\n")
	written := time.Now().Add(time.Duration(line[0]) * time.Second)
	must(t, os.Chtimes("app.log", written, written))
	must(t, os.MkdirAll(filepath.Dir(name), 0o750))
	must(t, os.Rename("app.log", name))
	put(t, "app.log", "")
}

func TestRotatedFilesAreFoundUnderTheirNames(t *testing.T) {
	for _, names := range [][2]string{
		{"app.log.2", "app.log.1"}, {"app.log.2030-01-01_09", "app.log.2030-01-01_10"}, {"app-2030-01-01T10-00-00.000.log", "app-2030-01-01T11-00-00.000.log"},
		{"app-1.log", "app-2.log"}, {"old/app.log.2", "old/app.log.1"}, {"20300101-app.log", "20300102-app.log"},
	} {
		t.Run(names[0], func(t *testing.T) {
			j := stopped(t)
			rotateTo(t, names[0], "b")
			rotateTo(t, names[1], "c")
			put(t, "app.log", "d\n")
			put(t, "app-errors.log", "another log\n")
			j.wantRun("2 b", "1/1 c", "1/2 d")
			j.wantRun()
			j.wantWarning("")
		})
	}
}

func TestFilesWithLikeNamesAreNotRead(t *testing.T) {
	j := stopped(t)
	put(t, "app-2029-01-01.log", "an archive\n")
	put(t, "app.log.20300101", "a\n")
	j.wantRun()
	put(t, "app-2.log", "another process\n")
	rotateTo(t, "app.log.1", "b")
	j.wantRun("2 b")
	j.wantRun()
}

func TestFilesThatCameAndWentAreFoundInAFolderBelow(t *testing.T) {
	for name, header := range map[string]string{"app.log": "", "app.csv": "id\n"} {
		t.Run(name, func(t *testing.T) {
			j := newSourceJob(t, "follow: true\npaths: "+name)
			j.task.Once = true
			put(t, "old/"+name+".9", header+"before\n")
			put(t, name, header)
			j.wantRun()
			put(t, "old/"+name+".2.gz", gzipped(t, header+"a\n"))
			put(t, "old/"+name+".1.gz", gzipped(t, header+"b\n"))
			if header == "" {
				j.wantRun("1 a", "1/1 b")
			} else {
				j.wantRun(`2 {"id":"a"}`, `2/1 {"id":"b"}`)
			}
			j.wantRun()
		})
	}
}

func TestOtherLogsAndBackupsInAFolderBelowAreNotRead(t *testing.T) {
	j := stopped(t)
	put(t, "host2/app.log.1", "an archive\n")
	j.wantRun()
	rotateTo(t, "app.log.1", "b")
	put(t, "backup/app.log.1", "a\nb\n")
	put(t, "nginx/app.log", "another log\n")
	put(t, "nginx/app.log.1", "its past\n")
	put(t, "host2/app.log.2", "not where the log went\n")
	j.wantRun("2 b")
	must(t, errors.Join(os.Remove("nginx/app.log"), os.Remove("app.log.1")))
	put(t, "out/.app.log.streamctl", "")
	put(t, "out/app.log.1", "a sink's\n")
	j.wantRun()
}

func TestFileThatIsFilledAndCompressedBetweenTwoLooksIsReadOnce(t *testing.T) {
	j := following(t, "")
	defer j.stop()
	appendTo(t, "app.log", "a\n")
	put(t, "app.log.1.gz", gzipped(t, "a\n"))
	must(t, os.Remove("app.log"))
	put(t, "app.log", "b\n")
	j.await("1 a", "1/1 b")
	j.wantQuiet()
}

func TestPositionOfTheLastReleaseOutlastsRotations(t *testing.T) {
	j := newSourceJob(t, "paths: app.log\nfollow: true")
	j.task.Once = true
	var read fingerprint
	read.extend([]byte("a\n"))
	j.stored = []engine.Split{{ID: "app.log", Position: fmt.Appendf(nil,
		`{"version":1,"generation":4,"read":{"length":2,"rest":%d},"lines":1,"records":1,"format":"lines","encoding":"bytes"}`, read.Rest)}}
	put(t, "app.log.3", "read long ago\n")
	put(t, "app.log", "a\n")
	rotateTo(t, "app.log.2", "b")
	rotateTo(t, "app.log.1", "c")
	j.wantRun("2/4 b", "1/5 c")
}

func TestPositionOfTheLastReleaseInUTF16WithoutAMark(t *testing.T) {
	j := newSourceJob(t, "paths: a.txt")
	var read fingerprint
	read.extend([]byte(inUTF16(binary.LittleEndian, "a\n")))
	j.stored = []engine.Split{{ID: "a.txt", Position: fmt.Appendf(nil,
		`{"version":1,"read":{"length":4,"rest":%d},"lines":1,"records":1,"format":"lines","encoding":"utf-16le"}`, read.Rest)}}
	put(t, "a.txt", inUTF16(binary.LittleEndian, "a\nZoë\n"))
	j.wantRun("2 Zoë")
}

func TestNewFileThatStartsLikeTheOldOneIsReadWhole(t *testing.T) {
	for _, name := range []string{"app.log.1", "app-2030-01-01.log", "old/app.log.1"} {
		t.Run(name, func(t *testing.T) {
			j := stopped(t)
			put(t, name, "a\nb\n")
			put(t, "app.log", "a\nc\n")
			j.wantRun("2 b", "1/1 a", "2/1 c")
		})
	}
}

func TestFileThatIsKnownBetterKeepsItsCompressedCopy(t *testing.T) {
	j := newSourceJob(t, "paths: 'a.csv*'\nformat: csv\nfollow: true")
	j.task.Once = true
	put(t, "a.csv.1", "id\na\n")
	put(t, "a.csv", "id\n")
	j.wantRun(`2 {"id":"a"}`)
	put(t, "a.csv.1.gz", gzipped(t, "id\na\n"))
	must(t, errors.Join(os.Remove("a.csv.1"), os.Truncate("a.csv", 0)))
	j.wantRun()
}

func TestHoleThatATruncationLeavesIsSkipped(t *testing.T) {
	j := stopped(t)
	hole := strings.Repeat("\x00", chunkSize+1)
	put(t, "app.log.2", "a\n")
	put(t, "app.log.1.gz", gzipped(t, hole+"b\n"))
	put(t, "app.log", hole+"\x00\x00c\n")
	j.wantRun("1/1 b", "1/2 c")
	appendTo(t, "app.log", "\x00d\n")
	j.wantRun("2/2 \x00d")
}

func TestRowAfterARotationIsNotTakenForAHeader(t *testing.T) {
	j := newSourceJob(t, "paths: a.csv\nfollow: true")
	j.task.Once = true
	put(t, "a.csv", "name,city\nAda,Oslo\n")
	j.wantRun(`2 {"name":"Ada","city":"Oslo"}`)
	must(t, os.Rename("a.csv", "a.csv.2"))
	put(t, "a.csv.1", "Name,town\nBob,Rome\n")
	put(t, "a.csv", "")
	j.wantRun(`2/1 {"Name":"Bob","town":"Rome"}`)
	put(t, "a.csv", "Eve,Bern\n")
	_, err := j.run()
	wantError(t, err, "set columns: [Name, town]")
	j.config += "\ncolumns: [Name, town]"
	j.wantRun(`1/2 {"Name":"Eve","town":"Bern"}`)
}

func TestRotationIntoAnUnreadableFileWaitsForItToBeUnpacked(t *testing.T) {
	j := stopped(t)
	put(t, "app.log.1.xz", "\xfd7zXZ\x00")
	put(t, "app.log", "c\n")
	_, err := j.run()
	wantError(t, err, "app.log.1.xz, whose compression cannot be read")
	put(t, "app.log.1", "a\nb\n")
	j.wantRun("2 b", "1/1 c")
}

func TestFileThatWasRotatedBeforeItWasDiscoveredIsRead(t *testing.T) {
	j := newSourceJob(t, "paths: '*.log'\nfollow: true")
	j.task.Once = true
	put(t, "old.log.1", "from before the job\n")
	j.wantRun()
	put(t, "new.log.1", "a\n")
	j.wantRun("1 a")

	put(t, "more.txt.1", "from before the edit\n")
	j.config = "paths: ['*.log', '*.txt']\nfollow: true"
	j.wantRun()
}

func TestLinkIsFollowedToEachFile(t *testing.T) {
	j := newSourceJob(t, "paths: current.log\nfollow: true")
	j.task.Once = true
	put(t, "pod/0.log", "a\n")
	must(t, os.Symlink("pod/0.log", "current.log"))
	j.wantRun("1 a")
	put(t, "pod/0.log.20300101-100000.gz", gzipped(t, "a\nb\n"))
	put(t, "pod/0.log", "c\n")
	j.wantRun("2 b", "1/1 c")
	appendTo(t, "pod/0.log", "d\n")
	put(t, "pod/1.log", "e\n")
	must(t, errors.Join(os.Remove("current.log"), os.Symlink("pod/1.log", "current.log")))
	j.wantRun("2/1 d", "1/2 e")
}

func TestDeletedFileIsReadToItsEnd(t *testing.T) {
	j := following(t, "a\n", "1 a")
	defer j.stop()
	appendTo(t, "app.log", "b\nc")
	must(t, os.Remove("app.log"))
	put(t, "app.log", "d\n")
	j.await("2 b", "3 c", "1/1 d")
	j.wantWarning("")
}

func TestFewFilesStayOpen(t *testing.T) {
	j := newSourceJob(t, "paths: '*.log'\nfollow: true")
	for _, name := range []string{"a", "b", "c"} {
		put(t, name+".log", "1\n"+name)
	}
	must(t, j.open())
	defer j.stop()
	r, _ := j.reader.(*reader)
	r.spareDescriptors = 1
	j.await("1 1", "1 1", "1 1")
	j.wantQuiet()
	for _, name := range []string{"a", "b", "c"} {
		appendTo(t, name+".log", "2\n")
	}
	j.await("2 a2", "2 b2", "2 c2")
	if j.wantQuiet(); r.openFiles != 1 {
		t.Errorf("%d files are open", r.openFiles)
	}
}
